// @ts-check
// What the viewer has chosen to see. It lives in the URL, so that it can be
// shared, and page/data takes the same query.

/** @import { View } from "./types.js" */

export class Choices {
	#query = new URLSearchParams(location.search);

	get text() {
		return this.#query.get("q") ?? "";
	}

	get onlyProblems() {
		return this.#query.has("problems");
	}

	toString() {
		return this.#query.toString();
	}

	/**
	 * Starts afresh: on the first pages, with the first match open.
	 * @param {string} text
	 * @param {boolean} onlyProblems
	 */
	filter(text, onlyProblems) {
		this.#query = new URLSearchParams({ ...(text && { q: text }), ...(onlyProblems && { problems: "1" }) });
		this.#save();
	}

	/**
	 * @param {string} list
	 * @param {string} page
	 */
	turn(list, page) {
		this.#query.set(`page.${list}`, page);
		if (list === "services") this.#setOpen([]);
		this.#save();
	}

	/**
	 * @param {string} frontend
	 * @param {boolean} open
	 */
	setOpen(frontend, open) {
		const others = this.#query.getAll("open").filter((other) => other && other !== frontend);
		this.#query.delete(`page.${frontend}`);
		this.#setOpen(open ? [...others, frontend] : others);
		this.#save();
	}

	/**
	 * Keeps open the row that the agent chose, even when another becomes the first.
	 * @param {View} view
	 */
	adopt(view) {
		const first = view.services.rows.find((row) => row.detail);
		if (first && !this.#query.has("open")) this.#setOpen([first.frontend]);
	}

	/**
	 * An empty value says that the viewer wants none.
	 * @param {string[]} frontends
	 */
	#setOpen(frontends) {
		this.#query.set("open", frontends[0] ?? "");
		for (const frontend of frontends.slice(1)) this.#query.append("open", frontend);
	}

	#save() {
		// Resolved from the document, the URL keeps any user name that it came with, as it must.
		const url = new URL(document.URL);
		url.search = this.toString();
		history.replaceState(null, "", url);
	}
}
