package fingerprint

const lifecyclePart = "the ClusterLifecycle"

// LifecycleSpec is the JSON of a ClusterLifecycle's spec.
type LifecycleSpec string

// part is zero for a spec that sets nothing, so that installing the empty default retires no snapshot.
func (s LifecycleSpec) part() Part {
	if s == "" || s == "{}" {
		return Part{}
	}
	return AutomaticPart([]byte(s))
}

// Equal reports whether both specs give the same fingerprint.
func (s LifecycleSpec) Equal(other LifecycleSpec) bool { return s.part() == other.part() }

// HasLifecycle reports whether the fingerprint was taken under that spec.
func (f Fingerprint) HasLifecycle(spec LifecycleSpec) bool { return f[lifecyclePart] == spec.part() }
