// @ts-check
// The virtual routers, and the addresses with no IPVS service behind them.

import { h } from "./dom.js";
import { badge, isolated, lasting, lineList } from "./marks.js";
import { cells, section, table } from "./table.js";
/** @import { Column } from "./table.js" */
/** @import { View } from "./types.js" */

/** @type {Column[]} */
const routerColumns = [["Router", "lead"], ["VIPs", "wide"], ["Role here", "health"], ["Master", ""], ["Services", ""]];

/** @type {Column[]} */
const floatingColumns = [["Service", "lead"], ["Address", "wide"], ["Role here", "health"], ["Master", ""], ["Router", ""]];

/** @param {string[]} names */
function joined(names) {
	return names.map((name, i) => [i > 0 && ", ", isolated(name)]);
}

/** @param {View} view */
export function routerSection({ routers, now }) {
	return routers.total > 0 && section("routers", "Virtual routers", routers, table(routerColumns, h("tbody", {}, routers.rows.map((router) =>
		h("tr", { key: `${router.pool} ${router.family} ${router.vrid}` }, cells(routerColumns, [
			[h("strong", {}, `VRID ${router.vrid}`), " ", h("span", { class: "muted" }, joined([router.pool, router.interface].filter(Boolean)))],
			router.vips.map((vip) => h("div", { class: "mono" }, vip)),
			[
				badge(router.state), " ",
				h("span", { class: "muted" }, lasting(router.since, now), `, priority\u00a0${router.priority}`),
				lineList(router.notes, now),
			],
			router.master,
			joined(router.services),
		]))))));
}

/** @param {View} view */
export function floatingSection({ floating }) {
	return floating.total > 0 && section("floating", "Floating addresses", floating, table(floatingColumns, h("tbody", {}, floating.rows.map((row) =>
		h("tr", { key: row.address }, cells(floatingColumns, [
			h("strong", {}, joined(row.services)),
			isolated(row.address, "mono"),
			badge(row.state),
			row.master,
			row.vrid > 0 ? [`VRID ${row.vrid} `, isolated(row.pool, "muted")] : "none",
		]))))));
}
