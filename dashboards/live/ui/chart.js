/** @import { Sample } from "../lib/pulse.js" */
import { div, h, span, svg } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { WINDOW_MS } from "../lib/pulse.js";
import { card } from "./widgets.js";

const [WIDTH, HEIGHT] = [600, 150];
const SHORTEST_MS = 30_000;
/** Samples further apart than this, as after a hidden tab or an outage, are not joined. */
const GAP_MS = 15_000;

/** @typedef {{key: Exclude<keyof Sample, "at">, label: string, tone: string}} Series */

/** A round number at or above `value`, with a round half. @param {number} value */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

/** Stretches of samples to join, as [time, value]. @param {Sample[]} samples @param {Series["key"]} key */
function runs(samples, key) {
  /** @type {number[][][]} */
  const all = [];
  let last = -Infinity;
  for (const { at, [key]: value } of samples) {
    if (value === null) continue;
    if (at - last > GAP_MS) all.push([]);
    all.at(-1)?.push([at, value]);
    last = at;
  }
  return all;
}

/**
 * @param {string} name @param {Sample[]} samples @param {Series[]} series
 * @param {(value: number) => string} format @param {number} least The lowest top of the scale.
 */
export function chart(name, samples, series, format, least) {
  const end = samples.at(-1)?.at ?? Date.now();
  const length = Math.min(WINDOW_MS, Math.max(SHORTEST_MS, end - (samples[0]?.at ?? end)));
  const top = ceiling(
    Math.max(least, ...samples.flatMap((s) => series.map(({ key }) => s[key] ?? 0))),
  );
  /** @param {number} at */
  const x = (at) => (WIDTH * (1 - (end - at) / length)).toFixed(1);
  /** @param {number} value */
  const y = (value) => (HEIGHT * (1 - value / top)).toFixed(1);
  /** @param {Sample | undefined} sample @param {Series} of */
  const reading = (sample, of) => {
    const value = sample?.[of.key];
    return typeof value === "number" ? format(value) : "–";
  };

  const grid = [0, top / 2, top].map((value) => `M0 ${y(value)}H${WIDTH}`).join("");
  // The first series lies on top, so that an idle relay does not show a line of failures.
  const lines = series.toReversed().flatMap(({ key, tone }) =>
    runs(samples, key).map((run) => {
      const d = `M${run.map(([at, value]) => `${x(at)} ${y(value)}`).join("L")}h0`;
      const area = `${d}V${HEIGHT}H${x(run[0][0])}z`;
      return svg(
        "g",
        { class: tone },
        svg("path", { class: "area", d: area }),
        svg("path", { class: run.length > 1 ? "line" : "line dot", d }),
      );
    }),
  );
  const probes = samples.map((sample) => {
    const text = [clock(sample.at), ...series.map((of) => `${of.label}: ${reading(sample, of)}`)];
    return svg(
      "path",
      { class: "probe", d: `M${x(sample.at)} 0V${HEIGHT}` },
      svg("title", {}, text.join("\n")),
    );
  });
  const legend = series.map((of) =>
    span(`legend ${of.tone}`, `${of.label} `, h("b", {}, reading(samples.at(-1), of))),
  );
  const frame = {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": name,
  };
  return card(
    name,
    legend,
    div(
      "chart",
      div(
        "scale",
        [top, top / 2, 0].map((value) => span("", format(value))),
      ),
      svg("svg", frame, svg("path", { class: "grid", d: grid }), lines, probes),
      div(
        "times",
        [end - length, end - length / 2, end].map((at) => span("", clock(at))),
      ),
    ),
  );
}
