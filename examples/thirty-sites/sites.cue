package topology

import "list"

// Each site's name and number. A root file's helpers are visible in every layer.
_sites: {for n in list.Range(1, 31, 1) {"store-\(n)": n}}
