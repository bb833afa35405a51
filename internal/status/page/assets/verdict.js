// @ts-check
// The one line to read first.

import { h } from "./dom.js";
import { badge, icon } from "./marks.js";
/** @import { Verdict } from "./types.js" */

/** @param {Verdict} verdict */
export function verdictBanner({ tone, label, others }) {
	return h("div", { class: `verdict ${tone}` },
		icon(tone),
		h("div", {},
			h("h2", {}, h("span", { class: "when-stale" }, "Last known: "), label),
			others.length > 0 && h("ul", {}, others.map((other) => h("li", {}, badge(other))))));
}
