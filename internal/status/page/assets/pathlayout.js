// @ts-check
// Places the hops of a path: in columns where they fit, and else one below another.

/** @import { Hop } from "./types.js" */

/**
 * @typedef {{hop: Hop, x: number, y: number, width: number, edge?: string}} Box
 * @typedef {{boxes: Box[], headings: {text: string, x: number}[], height: number}} Layout
 */

export const boxHeight = 42;
export const textStart = 32;

// The labels are monospace, so they need no measuring.
const characterWidth = 7.3;
const padding = textStart + 10;
const longestLabel = 48;
const rowHeight = boxHeight + 10;
const headingHeight = 22;
const leastGap = 28;
const indent = 18;

/** @param {Box} box */
export function charactersIn(box) {
	return Math.floor((box.width - padding) / characterWidth);
}

/**
 * @param {Hop} root
 * @param {number} width
 * @returns {Layout}
 */
export function layOut(root, width) {
	/** @type {Hop[][]} */
	const stages = [];
	for (let hops = [root]; hops.length > 0; hops = hops.flatMap((hop) => hop.next ?? [])) stages.push(hops);
	const widths = stages.map((hops) => {
		const characters = Math.max(...hops.flatMap((hop) => [hop.title.length, hop.note.length]));
		return Math.ceil(Math.min(characters, longestLabel) * characterWidth) + padding + 1;
	});
	const gap = (width - widths.reduce((a, b) => a + b)) / (stages.length - 1);
	return gap >= leastGap ? inColumns(stages, widths, Math.min(gap, 5 * leastGap)) : downward(root, width);
}

/**
 * @param {Hop[][]} stages
 * @param {number[]} widths
 * @param {number} gap
 * @returns {Layout}
 */
function inColumns(stages, widths, gap) {
	const starts = widths.map((_, stage) => Math.round(widths.slice(0, stage).reduce((x, width) => x + width + gap, 0)));
	/** @type {Box[]} */
	const boxes = [];
	let bottom = headingHeight;

	/** @type {(hop: Hop, stage: number) => Box} */
	const place = (hop, stage) => {
		const box = { hop, x: starts[stage], y: bottom, width: widths[stage] };
		boxes.push(box);
		const children = (hop.next ?? []).map((next) => place(next, stage + 1));
		if (children.length === 0) bottom += rowHeight;
		else box.y = (children[0].y + children[children.length - 1].y) / 2;
		for (const child of children) {
			const from = box.y + boxHeight / 2, to = child.y + boxHeight / 2, middle = child.x - gap / 2;
			child.edge = `M${box.x + box.width} ${from}C${middle} ${from} ${middle} ${to} ${child.x} ${to}`;
		}
		return box;
	};
	place(stages[0][0], 0);
	return { boxes, headings: stages.map((hops, stage) => ({ text: hops[0].stage, x: starts[stage] })), height: bottom };
}

/**
 * Indents only the methods and their backends, which leaves a phone room for the text.
 * @param {Hop} root
 * @param {number} width
 * @returns {Layout}
 */
function downward(root, width) {
	/** @type {Box[]} */
	const boxes = [];

	/** @type {(hop: Hop, stage: number, parent?: Box) => void} */
	const place = (hop, stage, parent) => {
		const x = Math.max(0, stage - 2) * indent, y = boxes.length * rowHeight;
		const edge = parent && `M${parent.x + indent / 2} ${parent.y + boxHeight}` + (x === parent.x ? `V${y}` : `V${y + boxHeight / 2}H${x}`);
		const box = { hop, x, y, width: width - x, edge };
		boxes.push(box);
		for (const next of hop.next ?? []) place(next, stage + 1, box);
	};
	place(root, 0);
	return { boxes, headings: [], height: boxes.length * rowHeight };
}
