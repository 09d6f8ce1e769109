// The charts on a tenant's overview.
"use strict";

(() => {
  const board = document.getElementById("charts");
  const live = board.dataset.range === "live";
  // tenantd keeps a minute in this detail. The rest is what this page has seen.
  const liveSeconds = 300;
  const height = 170;

  const plain = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" }).format;
  const duration = (ms) => (ms < 999.5 ? `${plain(ms)} ms` : `${plain(ms / 1000)} s`);
  const percent = (fraction) => `${plain(100 * fraction)}%`;
  const size = (bytes) => {
    const power = Math.min(5, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
    return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
  };
  const clock = (options) => (seconds) => new Date(seconds * 1000).toLocaleString(undefined, { hourCycle: "h23", ...options });
  const minute = { hour: "2-digit", minute: "2-digit" };
  const date = { month: "short", day: "numeric" };
  const tick = clock({ live: { ...minute, second: "2-digit" }, month: date }[board.dataset.range] ?? minute);
  const moment = live ? tick : clock({ ...date, ...minute });

  // An axis reaches at least to least.
  const kinds = {
    ops: { fields: ["ops"], format: plain, least: 1 },
    latency: { fields: ["p50", "p99"], format: duration, least: 0.1 },
    hits: { fields: ["hit_rate"], format: percent, least: 1 },
    memory: { fields: ["memory"], format: size, least: Number(board.dataset.quota), steps: Array.from({ length: 51 }, (_, i) => 2 ** i) },
    evictions: { fields: ["evictions"], format: plain, least: 1 },
    nodeTime: { fields: ["node_time"], format: duration, least: 1 },
    throttled: { fields: ["waits", "errors"], format: plain, least: 1 },
  };
  const colour = (name, opacity = "") => () => getComputedStyle(board).getPropertyValue(name).trim() + opacity;
  const axis = { stroke: colour("--faint"), grid: { stroke: colour("--line"), width: 1 }, ticks: { show: false }, font: "11px system-ui, sans-serif" };

  // follow keeps a plot as wide as its frame, and in the colours of the page.
  function follow(plot, frame) {
    new ResizeObserver(() => plot.setSize({ width: frame.clientWidth, height })).observe(frame);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw(false));
  }

  // describe puts in words the point under the pointer, or else the latest and the highest.
  function describe(plot, kind, output) {
    const [times, ...series] = plot.data;
    const pointed = plot.cursor.idx;
    const known = series.flat().filter((value) => value != null);
    if (known.length === 0) return output.replaceChildren("nothing in this time");
    const parts = series.map((values, i) => {
      const value = values[pointed ?? times.length - 1];
      const text = `${series.length > 1 ? kind.fields[i] + " " : ""}${value == null ? "–" : kind.format(value)} · `;
      return Object.assign(document.createElement("span"), { className: ["first", "second"][i], textContent: text });
    });
    output.dataset.peak = Math.max(...known);
    output.replaceChildren(...parts, pointed == null ? `peak ${kind.format(output.dataset.peak)}` : moment(times[pointed]));
  }

  const charts = [...board.querySelectorAll("figure")].map((figure) => {
    const kind = kinds[figure.dataset.chart];
    const frame = figure.querySelector("div");
    const caption = (plot) => describe(plot, kind, figure.querySelector("output"));
    const plot = new uPlot({
      width: frame.clientWidth, height, padding: [12, 22, 0, 0], legend: { show: false },
      cursor: { y: false, drag: { x: false }, sync: { key: "tenant" } },
      scales: { y: { range: (_plot, _min, max) => [0, max > kind.least ? max * 1.1 : kind.least] } },
      axes: [
        { ...axis, grid: { show: false }, size: 28, space: 75, values: (_plot, ticks) => ticks.map(tick) },
        { ...axis, size: 56, incrs: kind.steps, values: (_plot, ticks) => ticks.map(kind.format) },
      ],
      series: [{}, ...kind.fields.map((_, i) => ({
        stroke: colour(["--accent", "--second"][i]), width: 2, fill: kind.fields.length === 1 ? colour("--accent", "22") : undefined,
        // A value between two gaps has no line to show it.
        points: { show: false, fill: colour(["--accent", "--second"][i]), filter: (plot, s) => lonely(plot.data[s]) },
      }))],
      hooks: { setData: [caption], setCursor: [caption] },
    }, [[], ...kind.fields.map(() => [])], frame);
    follow(plot, frame);
    return { plot, kind };
  });

  // drawCurve plots the hit rates that a figure lists, with marks at the quota and at the present size.
  function drawCurve(figure) {
    const points = [...figure.querySelectorAll("[data-bytes]")].map(({ dataset }) => dataset);
    // Each doubling takes the same width, so the axis is the logarithm of the size.
    const places = points.map((point) => Math.log2(point.bytes));
    const rates = points.map((point) => Number(point.hitRate));
    const marks = [
      { name: "quota", bytes: Number(figure.dataset.quota), stroke: colour("--faint"), dash: [4, 4] },
      { name: "holds", bytes: Number(figure.dataset.held), stroke: colour("--second"), dash: [], className: "second" },
    ];
    const caption = ({ cursor: { idx } }) => figure.querySelector("output").replaceChildren(...(idx == null
      ? marks.map((mark, i) => Object.assign(document.createElement("span"), {
        className: mark.className ?? "", textContent: `${i ? " · │" : "┆"} ${mark.name} ${size(mark.bytes)}`,
      }))
      : [`${percent(rates[idx])} at ${size(points[idx].bytes)}`]));
    const drawMarks = (plot) => {
      const { ctx, bbox } = plot;
      for (const mark of marks) {
        const x = plot.valToPos(Math.log2(mark.bytes), "x", true);
        if (!(x >= bbox.left && x <= bbox.left + bbox.width)) continue;
        ctx.save();
        Object.assign(ctx, { strokeStyle: mark.stroke(), lineWidth: 1.5 * devicePixelRatio });
        ctx.setLineDash(mark.dash.map((length) => length * devicePixelRatio));
        ctx.stroke(new Path2D(`M${x} ${bbox.top}v${bbox.height}`));
        ctx.restore();
      }
    };
    const frame = figure.querySelector("div");
    follow(new uPlot({
      width: frame.clientWidth, height, padding: [12, 26, 0, 0], legend: { show: false }, cursor: { y: false, drag: { x: false } },
      scales: { x: { time: false }, y: { range: [0, 1] } },
      axes: [
        {
          ...axis, grid: { show: false }, size: 28, values: (_plot, ticks) => ticks.map((place) => size(2 ** place)),
          splits: (plot) => places.filter((_, i) => i % (plot.width < 400 ? 6 : 3) === 0),
        },
        { ...axis, size: 56, values: (_plot, ticks) => ticks.map(percent) },
      ],
      series: [{}, { stroke: colour("--accent"), width: 2, fill: colour("--accent", "22"), points: { show: false } }],
      hooks: { ready: [caption], setCursor: [caption], draw: [drawMarks] },
    }, [places, rates], frame), frame);
  }
  const curve = document.getElementById("curve");
  if (curve) drawCurve(curve);

  function lonely(values) {
    return values.flatMap((value, i) => (value != null && values[i - 1] == null && values[i + 1] == null ? [i] : []));
  }

  let seen = new Map();

  function draw({ step_seconds: step, points }) {
    if (!live) seen = new Map();
    for (const point of points) seen.set(point.at, { ...point, memory: point.memory ?? seen.get(point.at)?.memory ?? null });
    const last = points.at(-1).at;
    for (const at of seen.keys()) if (live && at < last - liveSeconds) seen.delete(at);
    const times = [];
    for (let at = Math.min(...seen.keys()); at <= last; at += step) times.push(at);
    for (const { plot, kind } of charts) {
      plot.setData([times, ...kind.fields.map((field) => times.map((at) => seen.get(at)?.[field] ?? null))]);
    }
  }

  async function refresh() {
    try {
      if (document.hidden && seen.size > 0) return;
      const answer = await fetch(`${board.dataset.source}?range=${encodeURIComponent(board.dataset.range)}`, { redirect: "error", signal: AbortSignal.timeout(15000) });
      draw(await answer.json());
    } catch {
      setStale(true);
    } finally {
      setTimeout(refresh, live ? 2000 : 30000);
    }
  }
  refresh();
})();
