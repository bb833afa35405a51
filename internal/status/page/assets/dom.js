// @ts-check
// Describes elements, and changes the document by no more than the difference,
// which is what keeps focus, selection and scrolling through a refresh.

/**
 * @typedef {Record<string, string | number | boolean | undefined>} Attributes
 * @typedef {{tag: string, key: string, attributes: Attributes, children: (Sketch | string)[]}} Sketch
 * @typedef {Sketch | string | number | false | null | undefined | Content[]} Content
 */

/** @type {WeakMap<Node, Sketch>} */
const drawn = new WeakMap();

/**
 * Describes an element. A string is always text. The attribute "key" tells
 * siblings apart when their order changes.
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Content[]} content
 * @returns {Sketch}
 */
export function h(tag, { key = "", ...attributes }, ...content) {
	return { tag, key: `${tag} ${key}`, attributes, children: flatten(content) };
}

/**
 * @param {Content} content
 * @returns {(Sketch | string)[]}
 */
function flatten(content) {
	if (Array.isArray(content)) return content.flatMap(flatten);
	if (typeof content === "number") return [String(content)];
	return content ? [content] : [];
}

/**
 * Makes an element's children match the content.
 * @param {Element} parent
 * @param {Content} content
 */
export function draw(parent, content) {
	const inUse = getSelection()?.isCollapsed === false ? getSelection()?.anchorNode : document.activeElement;
	drawChildren(parent, flatten(content), inUse ?? null);
}

/**
 * @param {Element} parent
 * @param {(Sketch | string)[]} children
 * @param {Node?} inUse
 */
function drawChildren(parent, children, inUse) {
	const spare = Map.groupBy(parent.childNodes, (node) => drawn.get(node)?.key);
	const nodes = children.map((child) => {
		if (typeof child === "string") {
			const node = spare.get(undefined)?.shift() ?? new Text();
			if (node.nodeValue !== child) node.nodeValue = child;
			return node;
		}
		const element = /** @type {Element} */ (spare.get(child.key)?.shift() ?? create(child.tag, parent));
		drawAttributes(element, child.attributes);
		drawChildren(element, child.children, inUse);
		drawn.set(element, child);
		return element;
	});
	for (const node of [...spare.values()].flat()) node.remove();

	// A node that is moved loses focus and selection, so the others move around it.
	let cursor = parent.firstChild;
	for (const node of nodes) {
		if (node === cursor || node.contains(inUse)) cursor = node.nextSibling;
		else parent.insertBefore(node, cursor);
	}
}

/**
 * @param {string} tag
 * @param {Element} parent
 */
function create(tag, parent) {
	return document.createElementNS(tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI, tag);
}

/**
 * Leaves alone what the viewer has set, such as a disclosure's "open".
 * @param {Element} element
 * @param {Attributes} attributes
 */
function drawAttributes(element, attributes) {
	const before = drawn.get(element)?.attributes ?? {};
	for (const name in { ...before, ...attributes }) {
		const value = attributes[name];
		if (value === before[name]) continue;
		if (value === undefined) element.removeAttribute(name);
		else element.setAttribute(name, String(value));
	}
}

/** @param {string} id */
export function byId(id) {
	return /** @type {HTMLElement} */ (document.getElementById(id));
}
