package topology

import (
	"iter"
	"net/netip"
	"slices"
	"strconv"
	"time"
)

// object reads the fields of a validated struct, which may be nil. A field that
// is unset or invalid reads as its default, or else as the zero value.
type object struct {
	*Node
	shape *shape
}

func (o object) has(name string) bool {
	return o.Field(name) != nil
}

func (o object) damagedIn(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return o.Field(name).damaged() })
}

func (o object) child(name string) object {
	return object{o.Field(name), o.shape.fields[name]}
}

func (o object) entry(name string) object { return object{o.Field(name), o.shape.element} }

// each yields the usable objects of a collection, by name.
func (o object) each(collection string) iter.Seq[object] {
	return func(yield func(object) bool) {
		for _, entry := range o.Field(collection).children() {
			if entry.usable() && !yield(object{entry, o.shape.fields[collection].element}) {
				return
			}
		}
	}
}

// orElse returns the object if it sets the field, and otherwise the fallback.
func (o object) orElse(fallback object, name string) object {
	if o.has(name) {
		return o
	}
	return fallback
}

func (o object) text(name string) string {
	if field := o.Field(name); field.usable() {
		return field.Text
	}
	return o.shape.fields[name].preset
}

func (o object) flag(name string) bool {
	return o.text(name) == "true"
}

func (o object) duration(name string) time.Duration {
	length, _ := time.ParseDuration(o.text(name))
	return length
}

func (o object) address(name string) netip.Addr {
	address, _ := netip.ParseAddr(o.text(name))
	return address
}

func (o object) prefix(name string) netip.Prefix {
	prefix, _ := netip.ParsePrefix(o.text(name))
	return prefix
}

type whole interface {
	~uint8 | ~uint16 | ~uint32 | ~int
}

// parseNumber reads a number that its shape has already bounded to fit T.
func parseNumber[T whole](text string) T {
	if text == "" {
		return 0
	}
	value, _ := strconv.ParseInt(text, 10, 64)
	return T(value)
}

func number[T whole](o object, name string) T {
	return parseNumber[T](o.text(name))
}

func elements[T any](o object, name string, parse func(string) T) []T {
	var values []T
	for _, element := range o.Field(name).children() {
		values = append(values, parse(element.Text))
	}
	return values
}

func (o object) texts(name string) []string {
	return elements(o, name, func(text string) string { return text })
}
