package hooks

import "context"

// TCP is a probe that passes when the container accepts a connection.
type TCP struct {
	Port Port `json:"port"`
}

func (t *TCP) normalize(field string) error { return t.Port.normalize(field + ".port") }

func (t *TCP) probe(ctx context.Context, c *container) error {
	conn, err := c.dial(ctx, t.Port)
	if err != nil {
		return err
	}
	return conn.Close()
}
