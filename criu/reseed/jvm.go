package reseed

func findJVM(p *process) {
	if len(p.modulesNamed("libjvm.so")) > 0 {
		p.unproven("the JVM")
	}
}
