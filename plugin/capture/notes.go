package capture

// noteWhileFrozen records beside the images what only the frozen container can tell.
func (j *job) noteWhileFrozen() error { return nil }

// noteFromImages records beside the images what takes a search of them. The source runs again by now.
func (j *job) noteFromImages() error { return nil }
