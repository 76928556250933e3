package criu

import "fmt"

// Refusal names something that CRIU cannot bring back, and the way out.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Refuse formats a [Refusal].
func Refuse(format string, args ...any) error { return Refusal(fmt.Sprintf(format, args...)) }
