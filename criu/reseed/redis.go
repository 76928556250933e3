package reseed

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
)

// findRedis reseeds the two generators that Redis and Valkey have beside the C library's. Both are
// variables without a symbol, so each is recognised by what it must hold.
func findRedis(p *process) {
	m := p.program()
	if m == nil || !m.exports("getRandomBytes") || !m.exports("server") {
		return
	}
	server := m.export("server")
	const mostVariables, largestServer = 32 << 20, 64 << 10
	bss, ok := m.section(".bss")
	if !ok || bss.Size() > mostVariables || server.Size() > largestServer {
		p.unproven(unknownRedis, m.name())
		return
	}
	variables := p.record(bss.Start, int(bss.Size()))
	key, hasKey := redisKey(variables, p.record(server.Start, int(server.Size())))
	state, hasState := redisTwister(variables)
	if !hasKey || m.exports("genrand64_int64") && !hasState {
		p.unproven(unknownRedis, m.name())
		return
	}
	cleared := make([]byte, wordSize)
	p.patch(random(redisKeySize, bss.Start+uint64(key)).masked(cleared, []byte(redisKeyMark)))
	if hasState {
		p.patch(random(redisTwisterSize, bss.Start+uint64(state)).masked(cleared, []byte(redisTwisterMark)))
	}
}

const (
	unknownRedis = "the generators of %s, whose layout is not known"
	redisKeySize = 64
	// The marks start what a restore writes, so that a clone can be captured in its turn.
	redisKeyMark, redisTwisterMark = "rekindle", "reseeded"
	redisTwisterSize               = 312 * wordSize
)

// redisKey finds the key from which ACL GENPASS and replication IDs are made, by HMAC of a counter.
// One of its first uses gave the run ID, as a hexadecimal digit for each byte.
func redisKey(variables, server []byte) (offset int, ok bool) {
	const firstUses, mostTries = 4, 1 << 13
	tries := 0
	for ; offset+redisKeySize <= len(variables) && tries < mostTries; offset += wordSize {
		key := variables[offset:][:redisKeySize]
		if !isNoise(key) {
			continue
		}
		if bytes.HasPrefix(key, []byte(redisKeyMark)) {
			return offset, true
		}
		tries++
		for counter := range uint64(firstUses) {
			mac := hmac.New(sha256.New, key)
			mac.Write(bytes64(counter))
			digits := mac.Sum(nil)
			for i, b := range digits {
				digits[i] = "0123456789abcdef"[b&0xf]
			}
			if bytes.Contains(server, digits) {
				return offset, true
			}
		}
	}
	return 0, false
}

// redisTwister finds the 64-bit Mersenne Twister that picks for RANDOMKEY, SPOP and eviction. Redis seeds it from the clock.
func redisTwister(variables record) (offset int, ok bool) {
	for ; offset+redisTwisterSize <= len(variables); offset += wordSize {
		if state := variables[offset:][:redisTwisterSize]; isTwister64(state) && isNoise(state) {
			return offset, true
		}
	}
	return 0, false
}

// isTwister64 knows a state as it was seeded, by Redis or by a restore, and one that has been stepped, whose
// last word follows from its first and its middle one.
func isTwister64(state record) bool {
	const lowBits, poly = 1<<31 - 1, 0xb5026f5aa96619e9
	first := state.word(0)
	if state.word(wordSize) == 6364136223846793005*(first^first>>62)+1 || bytes.HasPrefix(state, []byte(redisTwisterMark)) {
		return true
	}
	twisted := state.word(redisTwisterSize-wordSize) ^ state.word(redisTwisterSize/2-wordSize)
	odd := twisted >> 63
	return first != 0 && ((twisted^-odd&poly)<<1|odd)&lowBits == first&lowBits
}
