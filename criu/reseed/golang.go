package reseed

func findGo(p *process) {
	for _, m := range p.modules {
		if _, ok := m.section(".go.buildinfo"); ok {
			p.unproven("Go's runtime (%s)", m.name())
		}
	}
}
