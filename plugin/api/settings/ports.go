package settings

import "encoding/json"

// annotationPorts is where kubelet puts a container's ports, as the JSON of its spec.
const annotationPorts = "io.kubernetes.container.ports"

// Ports returns a container's named TCP ports, from the annotations that kubelet gave that container.
func Ports(containerAnnotations map[string]string) map[string]uint16 {
	var declared []struct {
		Name          string `json:"name"`
		ContainerPort uint16 `json:"containerPort"`
		Protocol      string `json:"protocol"`
	}
	if json.Unmarshal([]byte(containerAnnotations[annotationPorts]), &declared) != nil {
		return nil
	}
	ports := make(map[string]uint16, len(declared))
	for _, port := range declared {
		if port.Name != "" && port.ContainerPort != 0 && (port.Protocol == "" || port.Protocol == "TCP") {
			ports[port.Name] = port.ContainerPort
		}
	}
	return ports
}
