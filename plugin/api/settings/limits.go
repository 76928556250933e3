package settings

import "time"

// MaxAnnotationBytes is the size limit of [AnnotationContainers], also with its aliases expanded.
const MaxAnnotationBytes = 32 << 10

const (
	maxNesting    = 16
	maxValues     = 4096 // keys, scalars, lists and mappings, with aliases expanded
	maxContainers = 32

	maxPerPodEnv    = 128
	maxEnvNameBytes = 256

	maxIgnoreVolumes  = 128
	maxMountPathBytes = 4096

	maxObjectNameBytes    = 253
	maxContainerNameBytes = 63

	shortestMaxAge = time.Second
	longestMaxAge  = 3650 * day

	defaultCheckpointTimeoutSeconds = 600
	maxCheckpointTimeoutSeconds     = 24 * 60 * 60

	defaultRestoreTimeoutSeconds = 100
	// A cold start must still fit in the two minutes that kubelet allows.
	maxRestoreTimeoutSeconds = 115
)
