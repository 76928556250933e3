package reason

// The types of a pod's conditions.
const (
	ConditionCheckpointed = "rekindle.dev/Checkpointed"
	ConditionRestored     = "rekindle.dev/Restored"
	ConditionSettled      = "rekindle.dev/Settled"
)
