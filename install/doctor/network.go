package doctor

import "github.com/rekindle-dev/rekindle/plugin/container/network"

// checkNetwork only warns, because restores and named snapshots need none of this.
func checkNetwork() Check {
	support := network.Check()
	if support.Watch != nil {
		return Warning.Because("an automatic snapshot needs allow: [Connections] or a postRestore action: %v", support.Watch).
			WithFix("use a kernel with CONFIG_NF_TABLES and CONFIG_NF_TABLES_INET, and their modules")
	}
	if support.Hold != nil {
		return Warning.Because("a server gets no automatic snapshot if a client comes before its capture: %v", support.Hold).
			WithFix("use a kernel with CONFIG_NETFILTER_NETLINK_QUEUE, CONFIG_NFT_SOCKET and CONFIG_NFT_QUEUE, and their modules")
	}
	return Pass.Because("nftables can watch a pod's connections, and hold its first clients")
}
