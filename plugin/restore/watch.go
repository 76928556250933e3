package restore

// watchNetwork has the kernel record the traffic of a container that starts cold, and may be captured unasked.
func (c *creation) watchNetwork() {}
