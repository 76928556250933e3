package snapshot

// Origin says how a snapshot came to a node that did not capture it.
type Origin string

// The origins.
const (
	Fetched  Origin = "registry"
	Imported Origin = "import"
)
