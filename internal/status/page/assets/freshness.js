// @ts-check
// Says how old the page is, and makes it look stale when it is.

import { byId, draw } from "./dom.js";
import { clock, duration } from "./format.js";
/** @import { View } from "./types.js" */

// How late an answer may be before the page stops looking current.
const graceMs = 4000;

export class Freshness {
	/** @type {View | undefined} */
	#view;
	#received = Date.now();
	#failure = "";

	constructor() {
		setInterval(() => this.#show(), 1000);
		document.addEventListener("visibilitychange", () => this.#show());
	}

	/** @param {View} view */
	answered(view) {
		this.#view = view;
		this.#received = Date.now();
		this.#failure = "";
		this.#show();
	}

	/** @param {string} reason */
	failed(reason) {
		this.#failure = reason;
		this.#show();
	}

	#show() {
		const view = this.#view;
		const silence = Date.now() - this.#received;
		const isOverdue = silence > 2 * (view?.refreshMs ?? 0) + graceMs;
		const reason = this.#failure || (isOverdue ? "Waiting for the agent to answer." : "");
		document.body.classList.toggle("stale", reason !== "");
		byId("stale").hidden = reason === "";
		draw(byId("stale-reason"), reason);
		if (!view) return;

		const age = duration(Date.parse(view.now) - Date.parse(view.time) + silence);
		draw(byId("stale-age"), `This is how things stood at ${clock(view.time, view.now)}, ${age} ago. The page keeps trying.`);
		draw(byId("pulse"), `Agent up ${duration(Date.parse(view.now) - Date.parse(view.started))} · updated ${age} ago`);
		// A tab in the background is not refreshed, so its title must promise nothing.
		const headline = document.hidden ? "Paused" : reason ? "No answer" : view.verdict.label;
		document.title = `${view.host} · ${headline} · vipsmith`;
	}
}
