package reseed

import (
	"path"
	"strings"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// A module is a file whose code a process has mapped: its program, or a library.
type module struct {
	path string
	// areas are the file's private mappings.
	areas []image.Area

	process *image.Process
	files   *fileCache
}

func modulesOf(p *image.Process, files *fileCache) []*module {
	var modules []*module
	byPath := map[string]*module{}
	for _, area := range p.Areas {
		if area.Private && area.Executable() && area.Path != "" && byPath[area.Path] == nil {
			byPath[area.Path] = &module{path: area.Path, process: p, files: files}
			modules = append(modules, byPath[area.Path])
		}
	}
	for _, area := range p.Areas {
		if m := byPath[area.Path]; m != nil && area.Private {
			m.areas = append(m.areas, area)
		}
	}
	return modules
}

// program returns the module of the process's executable, or nil.
func (p *process) program() *module {
	for _, m := range p.modules {
		if m.path == p.Executable {
			return m
		}
	}
	return nil
}

// modulesNamed returns the modules whose file's name starts with one of the prefixes.
func (p *process) modulesNamed(prefixes ...string) []*module {
	var found []*module
	for _, m := range p.modules {
		for _, prefix := range prefixes {
			if strings.HasPrefix(m.name(), prefix) {
				found = append(found, m)
				break
			}
		}
	}
	return found
}

// modulesExporting returns the modules that define a dynamic symbol, whatever their files are called.
func (p *process) modulesExporting(name string) []*module {
	var found []*module
	for _, m := range p.modules {
		if _, ok := m.export(name); ok {
			found = append(found, m)
		}
	}
	return found
}

func (m *module) name() string { return path.Base(m.path) }

// contains reports whether addr is in one of the file's mappings. Most of .bss is not.
func (m *module) contains(addr uint64) bool {
	for _, area := range m.areas {
		if area.Contains(addr) {
			return true
		}
	}
	return false
}

// file is empty if the module is not an ELF file that can be read.
func (m *module) file() *objectFile { return m.files.get(m.process, m.path) }

// bias is what the loader has added to the file's addresses. It goes by the code, as a
// program may map other parts of the file a second time, to read them.
func (m *module) bias() (uint64, bool) {
	for _, area := range m.areas {
		if !area.Executable() {
			continue
		}
		for _, s := range m.file().segments {
			if s.executable && area.Offset < s.offset+s.fileSize && s.offset < area.Offset+area.Size() {
				return area.Start - area.Offset + s.offset - s.addr, true
			}
		}
	}
	return 0, false
}

// locate turns a range of the file's addresses into one of the process's.
func (m *module) locate(r image.Range, found bool) (image.Range, bool) {
	if !found {
		return image.Range{}, false
	}
	bias, ok := m.bias()
	return image.Range{Start: r.Start + bias, End: r.End + bias}, ok
}

// export returns where a dynamic symbol that the module defines is in the process.
func (m *module) export(name string) (image.Range, bool) {
	return m.locate(m.file().dynamic.defined(name))
}

// imports reports whether the module takes a dynamic symbol from another.
func (m *module) imports(name string) bool { return m.file().dynamic.undefined(name) }

// symbol is export, but also looks in the full table, which a stripped file lacks.
func (m *module) symbol(name string) (image.Range, bool) {
	if r, ok := m.export(name); ok {
		return r, true
	}
	return m.locate(m.file().fullTable(m.process).defined(name))
}

// section returns where a section such as ".rodata" is in the process.
func (m *module) section(name string) (image.Range, bool) {
	r, ok := m.file().sections[name]
	return m.locate(r, ok)
}

// data returns where the module's writable segments are in the process, with their .bss.
func (m *module) data() []image.Range {
	var ranges []image.Range
	for _, s := range m.file().segments {
		if r, ok := m.locate(image.Range{Start: s.addr, End: s.addr + s.memorySize}, s.writable); ok {
			ranges = append(ranges, r)
		}
	}
	return ranges
}
