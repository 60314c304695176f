// A chart of rates over time. The plot stretches, and the text around it stays its size.

import { h, show, svg } from "../lib/dom.js";
import { bitRate, moment } from "../lib/format.js";

const GRID = [0, 1, 2, 3, 4];
const DAY_MS = 86_400_000;

/**
 * @typedef {object} Chart
 * @property {number[]} times The start of each step, and last the end of the range.
 * @property {{name: string, look: string, rates: number[], drawn: boolean}[]} series One rate for each step.
 * @property {{from: number, to: number, text: string, href: string}[]} marks
 */

/** The least round number, in four round steps, that is not below `value`. @param {number} value */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1000)));
  return power * ([1, 2, 4, 6, 8].find((factor) => factor * power >= value) ?? 10);
}

/** @param {Chart} chart */
export function chart({ times, series, marks }) {
  const [from, to] = [times[0], times[times.length - 1]];
  const drawn = series.filter((line) => line.drawn);
  const top = ceiling(Math.max(...drawn.flatMap((line) => line.rates)));
  /** @param {number} at */
  const x = (at) => Math.min(100, Math.max(0, (100 * (at - from)) / (to - from || 1)));
  /** @param {number} step */
  const middle = (step) => x((times[step] + times[step + 1]) / 2);

  const lines = drawn.map(({ look, rates }) => {
    const heights = rates.map((rate) => 100 - (100 * rate) / top);
    const path = `0,${heights[0]} ${heights.map((y, step) => `${middle(step)},${y}`).join(" ")} 100,${heights.at(-1)}`;
    return svg(
      "g",
      { class: look },
      svg("polygon", { points: `0,100 ${path} 100,100` }),
      svg("polyline", { points: path }),
    );
  });
  const legend = h("div", { class: "legend", "aria-live": "polite" });
  const cursor = h("div", { class: "cursor", hidden: true });
  /** @type {number | undefined} */
  let chosen;
  /** @param {number} [wanted] */
  function choose(wanted) {
    const step = wanted === undefined ? undefined : Math.min(times.length - 2, Math.max(0, wanted));
    if (step === chosen && legend.hasChildNodes()) return;
    chosen = step;
    cursor.hidden = step === undefined;
    cursor.style.setProperty("--at", `${middle(step ?? 0)}%`);
    show(legend, [
      series.map(({ name, look, rates }) =>
        h("span", { class: look }, name, step !== undefined && h("strong", {}, bitRate(rates[step]))),
      ),
      step !== undefined && h("time", {}, moment(times[step])),
    ]);
  }
  choose();

  const plot = h(
    "div",
    {
      class: "plot",
      tabindex: 0,
      role: "group",
      "aria-label": "Traffic chart. The arrow keys read out its values.",
      onpointermove(/** @type {PointerEvent} */ event) {
        const { left, width } = plot.getBoundingClientRect();
        const at = from + ((to - from) * (event.clientX - left)) / width;
        choose(times.findLastIndex((start) => start <= at));
      },
      onpointerleave: () => choose(),
      onblur: () => choose(),
      onkeydown(/** @type {KeyboardEvent} */ event) {
        const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
        if (by) choose((chosen ?? times.length - 1) + by);
      },
    },
    GRID.map((line) =>
      h("div", { class: "grid", "--at": `${line * 25}%` }, h("span", {}, bitRate((top * line) / 4))),
    ),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, lines),
    marks.map(({ from, to, text, href }) =>
      h("a", {
        class: "mark",
        href,
        title: text,
        "aria-label": text,
        "--at": `${x(from)}%`,
        "--width": `${x(to) - x(from)}%`,
      }),
    ),
    cursor,
  );
  /** @type {Intl.DateTimeFormatOptions} */
  const style = to - from > 2 * DAY_MS ? { month: "short", day: "numeric" } : { timeStyle: "short" };
  const ticks = GRID.map((tick) =>
    h("span", {}, new Date(from + ((to - from) * tick) / 4).toLocaleString([], style)),
  );
  return h("div", { class: "chart" }, legend, plot, h("div", { class: "ticks" }, ticks));
}
