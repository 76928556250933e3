package criu

import "golang.org/x/sys/unix"

// HeldFile is a path that a dumped process has open or mapped, or uses as a directory.
type HeldFile struct {
	Path     string
	Mode     uint32 // st_mode
	Writable bool
}

// HeldFiles lists what the processes dumped into dir hold by path.
func HeldFiles(dir string) ([]HeldFile, error) {
	files, err := readFiles(dir)
	if err != nil {
		return nil, err
	}
	var held []HeldFile
	for _, file := range files {
		if reg := file.GetReg(); reg != nil {
			held = append(held, HeldFile{
				Path:     reg.GetName(),
				Mode:     reg.GetMode(),
				Writable: reg.GetFlags()&unix.O_ACCMODE != unix.O_RDONLY,
			})
		}
	}
	return held, nil
}
