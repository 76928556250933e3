//go:build ulid

package main

import "github.com/oklog/ulid/v2"

func init() {
	generators["ULID"] = func() string { return ulid.Make().String()[10:] }
}
