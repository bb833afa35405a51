// @ts-check
// The picture of the path from a VIP to its backends. A line is dashed where
// no new connection goes.

import { h } from "./dom.js";
import { icon } from "./marks.js";
import { boxHeight, charactersIn, layOut, textStart } from "./pathlayout.js";
/** @import { Box } from "./pathlayout.js" */
/** @import { Hop } from "./types.js" */

const margin = 16;

/**
 * @param {Hop} root
 * @param {number} width
 */
export function pathPicture(root, width) {
	const { boxes, headings, height } = layOut(root, width - 2 * margin);
	const description = boxes.map(({ hop }) => `${hop.stage}: ${hop.title}, ${hop.note}.`).join(" ");
	// Where lines overlap, the one in use is on top.
	const edges = boxes.filter((box) => box.edge).sort((a, b) => Number(a.hop.flowing) - Number(b.hop.flowing));
	return h("svg", { class: "path", viewBox: `${-margin} ${-margin} ${width} ${height + margin + 4}`, role: "img", "aria-label": description },
		headings.map(({ text, x }) => h("text", { class: "stage", x, y: 10 }, text)),
		edges.map(({ hop, edge }) => h("path", { class: hop.flowing ? "edge flowing" : `edge ${hop.tone}`, d: edge })),
		boxes.map(drawBox));
}

/** @param {Box} box */
function drawBox(box) {
	const { hop, x, y, width } = box;
	const outline = { width, height: boxHeight, rx: 7 };
	return h("g", { key: `${hop.stage} ${hop.title}`, class: `hop ${hop.tone}`, transform: `translate(${x} ${y})` },
		h("title", {}, `${hop.stage}: ${hop.title}\n${hop.note}`),
		hop.stacked && h("rect", { ...outline, x: 4, y: 4 }),
		h("rect", outline),
		// Nested, it cuts off letters that are wider or taller than most.
		h("svg", { width: width - 4, height: boxHeight },
			hop.tone === "info" ? h("path", { class: "arrow", d: "M11 21h11m-4-4l4 4-4 4" }) : icon(hop.tone, { x: 10, y: 14 }),
			h("text", { class: "name", x: textStart, y: 18 }, shorten(hop.title, charactersIn(box))),
			h("text", { x: textStart, y: 33 }, shorten(hop.note, charactersIn(box)))));
}

/**
 * Cuts the middle, since addresses and numbered names differ at the end.
 * @param {string} text
 * @param {number} most
 */
function shorten(text, most) {
	const characters = [...text];
	if (characters.length <= most) return text;
	const start = Math.floor(most / 3);
	return [...characters.slice(0, start), "…", ...characters.slice(start + 1 - most)].join("");
}
