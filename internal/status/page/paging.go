package page

// paged is one page of a list.
type paged[Row any] struct {
	Rows []Row `json:"rows"`
	Page int   `json:"page"`
	Size int   `json:"size"`
	// Matching counts what the filter lets through, out of Total.
	Matching int `json:"matching"`
	Total    int `json:"total"`
}

// emptyPage turns to the last page if the list has become too short.
func emptyPage[Row any](number, size, matching, total int) paged[Row] {
	return paged[Row]{Rows: []Row{}, Page: min(number, max(1, (matching+size-1)/size)), Size: size, Matching: matching, Total: total}
}

func (p paged[Row]) holds(index int) bool {
	return index/p.Size == p.Page-1
}

// paginate makes rows only of the items on one page.
func paginate[Item, Row any](items []Item, keep func(Item) bool, number, size int, rowOf func(Item) Row) paged[Row] {
	matching := filtered(items, keep)
	page := emptyPage[Row](number, size, len(matching), len(items))
	for i, item := range matching {
		if page.holds(i) {
			page.Rows = append(page.Rows, rowOf(item))
		}
	}
	return page
}

func filtered[Item any](items []Item, keep func(Item) bool) (kept []Item) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
