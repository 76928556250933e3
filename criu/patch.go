package criu

// Patch is bytes that a restored process finds at an address, in place of the dumped ones.
type Patch struct {
	PID  uint32
	Addr uint64
	Data []byte
}
