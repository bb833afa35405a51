// @ts-check
// What is unusual about the host as a whole.

import { h } from "./dom.js";
import { badge, isolated, lineList, when } from "./marks.js";
/** @import { Notice } from "./types.js" */

/**
 * @param {Notice} notice
 * @param {string} now
 */
export function noticeCard({ kind, tone, label, time, commit, lines }, now) {
	const mostUnfolded = tone === "bad" ? 6 : 2;
	const unfolded = lines.length > mostUnfolded + 1 ? mostUnfolded : lines.length;
	return h("article", { key: kind, class: `notice ${tone}` },
		h("div", { class: "title" },
			h("h3", {}, badge({ tone, label })),
			commit && h("span", {}, isolated(commit.id, "mono"), " ", isolated(commit.subject)),
			time && when(time, now)),
		lineList(lines.slice(0, unfolded), now),
		lines.length > unfolded && h("details", {},
			h("summary", {}, `${lines.length - unfolded} more lines`),
			lineList(lines.slice(unfolded), now)));
}
