package pageout

var forkCalls []uint64
