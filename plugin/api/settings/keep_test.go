package settings

import "testing"

func TestKeepStateAsPeopleWriteIt(t *testing.T) {
	type result struct{ keeps, optedIn, mistake bool }
	for value, want := range map[string]result{
		"true": {true, true, false}, "  True  ": {true, true, false}, "yes": {true, true, false},
		"false": {}, "Off": {},
		"ture": {true, true, true}, "": {true, true, true},
	} {
		annotations := map[string]string{AnnotationKeepState: value}
		choice := Sources{Annotations: annotations}.Choose("main", nil)
		if got := (result{choice.Request.KeepState, OptedIn(annotations), choice.Mistake != nil}); got != want {
			t.Errorf("%q gives %+v, want %+v", value, got, want)
		}
	}
}

func TestKeepStateAsksForNoOtherSnapshot(t *testing.T) {
	for mode, want := range map[string]Pod{
		"":      {Mode: ModeManual, KeepState: true},
		"auto":  {Mode: ModeAuto, KeepState: true},
		"never": {Mode: ModeNever},
	} {
		annotations := map[string]string{AnnotationKeepState: "true"}
		if mode != "" {
			annotations[AnnotationSnapshot] = mode
		}
		if got, err := Parse(annotations); err != nil || got.Mode != want.Mode || got.KeepState != want.KeepState {
			t.Errorf("%q gives %+v (%v)", mode, got, err)
		}
	}
}
