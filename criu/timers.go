package criu

import "github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"

// rearmTimers is needed because the kernel shows a periodic timerfd as stopped while it has ticks
// that nobody has read. Restored like that, it would never fire again.
func rearmTimers(files []*fdinfo.FileEntry) {
	for _, file := range files {
		if timer := file.GetTfd(); timer.GetTicks() > 0 && timer.GetVsec() == 0 && timer.GetVnsec() == 0 {
			timer.Vsec, timer.Vnsec = new(timer.GetIsec()), new(timer.GetInsec())
		}
	}
}
