package reseed

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// debug/elf's reader expands whatever a file declares, so the little that is needed is read here, within
// limits. PyTorch's largest library has tables of some 30 MiB.
const (
	maxTableSize  = 128 << 20
	maxTablesSize = 512 << 20
	maxNameSize   = 256
	// entryOverhead is what a header and its places in slices and maps take.
	entryOverhead = 128
)

// A fileCache holds what has been read of the modules' files, for all processes of a dump.
type fileCache struct {
	byPath map[string]*objectFile
	// tableBytes counts what the tables of all files take.
	tableBytes uint64
	// constantBytes counts what has been searched for strings.
	constantBytes uint64
}

// An objectFile is what an ELF file says of itself. Its addresses are the file's own.
type objectFile struct {
	path string
	// err says why the rest is empty.
	err      error
	segments []segment
	sections map[string]image.Range
	dynamic  symbolTable

	cache    *fileCache
	headers  []elf.Section64
	full     *symbolTable
	texts    map[string][]text
	textsErr error
}

// A segment is one that the loader maps.
type segment struct {
	addr, offset, fileSize, memorySize uint64
	writable, executable               bool
}

var (
	errNotELF         = errors.New("not an ELF file")
	errTablesTooLarge = errors.New("its tables are too large")
)

// take reports whether the cache has room for so many bytes, and counts them if so.
func (c *fileCache) take(size uint64) bool {
	if c.tableBytes+size > maxTablesSize {
		return false
	}
	c.tableBytes += size
	return true
}

func (c *fileCache) get(p *image.Process, path string) *objectFile {
	if known := c.byPath[path]; known != nil {
		return known
	}
	file := &objectFile{path: path, cache: c}
	if err := file.read(p); err != nil {
		file = &objectFile{path: path, cache: c, err: err}
	}
	c.byPath[path] = file
	return file
}

func (o *objectFile) read(p *image.Process) error {
	f, err := p.Open(o.path)
	if err != nil {
		return err
	}
	defer f.Close()
	headers, err := readArray[elf.Header64](f, 0, 1)
	if err != nil || !bytes.HasPrefix(headers[0].Ident[:], []byte(elf.ELFMAG)) {
		return errNotELF
	}
	header := headers[0]
	if elf.Class(header.Ident[elf.EI_CLASS]) != elf.ELFCLASS64 {
		return errors.New("not a 64-bit program")
	}
	if !o.cache.take((uint64(header.Phnum) + uint64(header.Shnum)) * entryOverhead) {
		return errTablesTooLarge
	}
	if err := o.readSegments(f, header); err != nil {
		return err
	}
	if err := o.readSections(f, header); err != nil {
		return err
	}
	o.dynamic, err = o.readSymbols(f, elf.SHT_DYNSYM)
	return err
}

// maxHeaders is far above what a linker writes.
const maxHeaders = 1024

func readArray[T elf.Header64 | elf.Prog64 | elf.Section64](f io.ReaderAt, offset uint64, count uint16) ([]T, error) {
	if count > maxHeaders || offset > math.MaxInt64/2 {
		return nil, errors.New("its headers are out of bounds")
	}
	array := make([]T, count)
	return array, binary.Read(io.NewSectionReader(f, int64(offset), math.MaxInt32), binary.NativeEndian, array)
}

func (o *objectFile) readSegments(f io.ReaderAt, header elf.Header64) error {
	programs, err := readArray[elf.Prog64](f, header.Phoff, header.Phnum)
	if err != nil {
		return err
	}
	for _, program := range programs {
		if elf.ProgType(program.Type) == elf.PT_LOAD {
			o.segments = append(o.segments, segment{
				addr: program.Vaddr, offset: program.Off, fileSize: program.Filesz, memorySize: program.Memsz,
				writable:   elf.ProgFlag(program.Flags)&elf.PF_W != 0,
				executable: elf.ProgFlag(program.Flags)&elf.PF_X != 0,
			})
		}
	}
	return nil
}

func (o *objectFile) readSections(f io.ReaderAt, header elf.Header64) (err error) {
	if header.Shnum == 0 {
		return errors.New("its section headers have been stripped")
	}
	if o.headers, err = readArray[elf.Section64](f, header.Shoff, header.Shnum); err != nil {
		return err
	}
	names, err := o.readTable(f, uint32(header.Shstrndx))
	if err != nil {
		return err
	}
	o.sections = map[string]image.Range{}
	for _, section := range o.headers {
		if elf.SectionFlag(section.Flags)&elf.SHF_ALLOC != 0 && uint64(section.Name) < uint64(len(names)) {
			name := names[section.Name:]
			name, _, _ = bytes.Cut(name[:min(len(name), maxNameSize)], []byte{0})
			if !o.cache.take(uint64(len(name))) {
				return errTablesTooLarge
			}
			o.sections[string(name)] = image.Range{Start: section.Addr, End: section.Addr + section.Size}
		}
	}
	return nil
}

func (o *objectFile) readTable(f io.ReaderAt, index uint32) ([]byte, error) {
	if uint64(index) >= uint64(len(o.headers)) {
		return nil, errors.New("a section is missing")
	}
	section := o.headers[index]
	if section.Size > maxTableSize || section.Off > math.MaxInt64 || !o.cache.take(section.Size) {
		return nil, errTablesTooLarge
	}
	table := make([]byte, section.Size)
	_, err := f.ReadAt(table, int64(section.Off))
	return table, err
}

func (o *objectFile) readSymbols(f io.ReaderAt, kind elf.SectionType) (table symbolTable, err error) {
	for i, section := range o.headers {
		if elf.SectionType(section.Type) != kind {
			continue
		}
		if table.entries, err = o.readTable(f, uint32(i)); err != nil {
			return symbolTable{}, err
		}
		if table.names, err = o.readTable(f, section.Link); err != nil {
			return symbolTable{}, err
		}
		break
	}
	return table, nil
}

// fullTable reads .symtab on first use. It is empty if the file is stripped, or cannot be read.
func (o *objectFile) fullTable(p *image.Process) symbolTable {
	if o.full != nil {
		return *o.full
	}
	o.full = &symbolTable{}
	f, err := p.Open(o.path)
	if err != nil {
		return symbolTable{}
	}
	defer f.Close()
	*o.full, _ = o.readSymbols(f, elf.SHT_SYMTAB) // a caller must cope with a stripped file anyway
	return *o.full
}

// A symbolTable is searched as the file has it. Few names are ever asked for, so an index would cost more.
type symbolTable struct{ entries, names []byte }

// find returns the symbol's entry: the name's offset, two bytes of type, the section, the address and the size.
func (t symbolTable) find(name string, defined bool) record {
	for rest := t.entries; len(rest) >= elf.Sym64Size; rest = rest[elf.Sym64Size:] {
		start := uint64(binary.NativeEndian.Uint32(rest))
		end := start + uint64(len(name))
		if end >= uint64(len(t.names)) || t.names[end] != 0 || string(t.names[start:end]) != name {
			continue
		}
		if hasSection := binary.NativeEndian.Uint16(rest[6:]) != uint16(elf.SHN_UNDEF); hasSection == defined {
			return rest[:elf.Sym64Size]
		}
	}
	return nil
}

func (t symbolTable) defined(name string) (image.Range, bool) {
	entry := t.find(name, true)
	return image.Range{Start: entry.word(8), End: entry.word(8) + entry.word(16)}, entry != nil
}

func (t symbolTable) undefined(name string) bool { return t.find(name, false) != nil }
