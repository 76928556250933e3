// Command libraries answers GET /draws with the random parts of the IDs that popular libraries make.
// It is a module of its own, so that Rekindle does not depend on them.
package main

import (
	"encoding/json"
	"log"
	"net/http"

	"github.com/google/uuid"
	"github.com/rs/xid"
	"go.mongodb.org/mongo-driver/bson/primitive"
	"go.mongodb.org/mongo-driver/v2/bson"
)

var generators = map[string]func() string{
	"ObjectID":       func() string { return primitive.NewObjectID().Hex()[8:18] },
	"ObjectID of v2": func() string { return bson.NewObjectID().Hex()[8:18] },
	"xid":            func() string { return xid.New().String()[12:] },
	"uuid":           uuid.NewString,
}

func draw() map[string]string {
	values := map[string]string{}
	for name, next := range generators {
		values[name] = next()
	}
	return values
}

func main() {
	uuid.EnableRandPool()
	draw()
	http.HandleFunc("/warm", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("/draws", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]map[string]string{"unseeded": draw()})
	})
	log.Fatal(http.ListenAndServe(":8080", nil))
}
