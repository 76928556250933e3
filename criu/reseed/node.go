package reseed

func findNode(p *process) {
	if len(p.modulesExporting("node_module_register")) > 0 {
		p.unproven("Node.js")
	}
}
