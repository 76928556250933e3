//go:build go1.22

package main

import "math/rand/v2"

// own is a variable with the same kind of state as the runtime's.
var own rand.ChaCha8

func init() {
	unseeded["math/rand/v2"] = numbers(rand.Uint64)
	unseededNames = append(unseededNames, "math/rand/v2")

	own.Seed([32]byte([]byte("thirty-two bytes that never vary")))
	seeded["a ChaCha8 variable"] = numbers(own.Uint64)
	seeded["NewChaCha8"] = numbers(rand.NewChaCha8([32]byte{42}).Uint64)
	seeded["NewPCG"] = numbers(rand.NewPCG(4, 2).Uint64)
}
