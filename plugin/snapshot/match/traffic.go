package match

// Traffic is what the pod's network has carried since the container's start.
type Traffic struct{}

func judgeTraffic(Container, Evidence) []Obstacle { return nil }
