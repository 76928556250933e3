package gpu

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
)

// A Node tells of its NVIDIA GPUs without opening one. It is the node's root.
type Node struct{ fs.FS }

// ThisNode is the one that the program runs on.
var ThisNode = Node{os.DirFS("/")}

const driverDir = "proc/driver/nvidia"

// The open and the closed module word their line differently. It is no variable, which each start of the runtime would compile.
const versionPattern = `NVRM version:.*? (\d+\.\d+(\.\d+)?) `

// Driver is "" if none is loaded.
func (n Node) Driver() Version {
	text, _ := fs.ReadFile(n, driverDir+"/version")
	if match := regexp.MustCompile(versionPattern).FindSubmatch(text); match != nil {
		return Version(match[1])
	}
	return ""
}

// A Card is a physical GPU.
type Card struct {
	// Minor is that of its /dev/nvidiaN.
	Minor int64
	// Model has its name and its PCI ID, since the driver does not always know the name.
	Model string
	UUID  string
}

// Cards are in the order of their addresses on the bus.
func (n Node) Cards() (cards []Card) {
	addresses, _ := fs.ReadDir(n, driverDir+"/gpus") // absent without a driver
	for _, address := range addresses {
		information, _ := fs.ReadFile(n, path.Join(driverDir, "gpus", address.Name(), "information"))
		card := Card{Minor: -1}
		for line := range strings.Lines(string(information)) {
			name, value, _ := strings.Cut(line, ":")
			switch value = strings.TrimSpace(value); name {
			case "Model":
				card.Model = value
			case "GPU UUID":
				card.UUID = value
			case "Device Minor":
				card.Minor, _ = strconv.ParseInt(value, 10, 64) // the driver writes a number
			}
		}
		id, _ := fs.ReadFile(n, path.Join("sys/bus/pci/devices", address.Name(), "device")) // a GPU on the chip has none
		card.Model = strings.TrimSpace(card.Model + " " + string(id))
		cards = append(cards, card)
	}
	return cards
}
