package page

import (
	"net/url"
	"strconv"
)

// A query is what one viewer asks for. The page keeps the same in its own URL.
type query struct {
	filter filter
	// open are the frontends whose backends are shown.
	open []string
	// openFirst stands in for a viewer who has not chosen any.
	openFirst bool
	values    url.Values
}

const maxOpen = 10

func parseQuery(values url.Values) query {
	open := values["open"]
	return query{
		filter:    filter{terms: parseTerms(values.Get("q")), onlyProblems: values.Has("problems")},
		open:      open[max(0, len(open)-maxOpen):],
		openFirst: open == nil,
		values:    values,
	}
}

// pageOf counts from 1. A list is a section's name, or a frontend for its backends.
func (q query) pageOf(list string) int {
	number, _ := strconv.Atoi(q.values.Get("page." + list)) // nonsense means the first
	return max(1, number)
}
