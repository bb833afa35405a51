// @ts-check
// The frame of every list: its heading, its columns and its pages.

import { h } from "./dom.js";
import { bitRate, count, rate } from "./format.js";
/** @import { Content } from "./dom.js" */
/** @import { Paged, Traffic } from "./types.js" */

/** @typedef {[heading: string, className: string]} Column */

/**
 * @param {string} list its name in the URL
 * @param {string} title
 * @param {Paged<unknown>} page
 * @param {Content} content
 */
export function section(list, title, page, content) {
	const size = page.matching === page.total ? count(page.total) : `${count(page.matching)} of ${count(page.total)}`;
	return h("section", { key: list, id: list, class: "card", "aria-label": title },
		h("div", { class: "heading" }, h("h2", {}, title, " ", h("span", { class: "muted" }, size)), pager(list, title, page)),
		page.rows.length > 0 ? content : h("p", { class: "empty" }, page.total > 0 ? "Nothing here matches the filter." : "None."));
}

/**
 * @param {string} list
 * @param {string} title
 * @param {Paged<unknown>} page
 */
export function pager(list, title, { page, size, matching }) {
	// A button that is really disabled would drop the focus on the last page.
	const turn = (/** @type {string} */ label, /** @type {number} */ to) =>
		h("button", { "data-list": list, "data-page": to, "aria-disabled": to < 1 || (to - 1) * size >= matching }, label);
	return matching > size && h("nav", { class: "pager", "aria-label": `Pages of ${title}` },
		h("span", { class: "muted" }, `${count((page - 1) * size + 1)}–${count(Math.min(page * size, matching))} of ${count(matching)}`),
		turn("Previous", page - 1),
		turn("Next", page + 1));
}

/**
 * @param {Column[]} columns
 * @param {Content} bodies
 */
export function table(columns, bodies) {
	return h("table", {},
		h("thead", {}, h("tr", {}, columns.map(([heading, className]) => h("th", { scope: "col", class: className }, heading)))),
		bodies);
}

/**
 * Each cell carries its heading, for a screen too narrow for columns.
 * @param {Column[]} columns
 * @param {Content[]} contents
 */
export function cells(columns, contents) {
	return columns.map(([heading, className], i) => h("td", { class: className, "data-heading": heading }, contents[i]));
}

/** @type {Column[]} */
export const trafficColumns = [["Open", "number"], ["New/s", "number"], ["In", "number rate"], ["Out", "number rate"]];

export const unknown = h("span", { class: "muted" }, "–");

/** @param {Traffic?} traffic */
export function trafficContents(traffic) {
	const rates = traffic?.rated ? [rate(traffic.connections), bitRate(traffic.bytesIn), bitRate(traffic.bytesOut)] : [unknown, unknown, unknown];
	return [traffic ? count(traffic.open) : unknown, ...rates];
}
