"use strict";
(() => {
  const byId = (id) => document.getElementById(id);
  const data = JSON.parse(byId("series").textContent);
  const chart = byId("chart");
  const [LEFT, RIGHT, TOP, FOOT, STRIP, END] = [62, 892, data.driver ? 96 : 10, 356, 400, 436];
  const DAY = 864e5;

  const times = data.times.flatMap(([first, step, count]) => Array.from({ length: count }, (_, i) => first + i * step));
  const series = Object.fromEntries(Object.entries(data.series).map(([name, packed]) => [name, unpack(packed)]));
  const whole = [times[0], times.at(-1)];
  const spacing = Math.min(...data.times.map((stretch) => stretch[1]).filter((step) => step > 0));
  const lowestFlow = series.observed.reduce((least, value) => (value > 0 && value < least ? value : least), Infinity);
  const view = { span: whole, mode: "free", log: false };

  function unpack({ low, span, codes }) {
    const words = new DataView(Uint8Array.from(atob(codes), (letter) => letter.charCodeAt(0)).buffer);
    return Float64Array.from({ length: words.byteLength / 2 }, (_, i) => {
      const code = words.getUint16(2 * i, true);
      return code === 65535 ? NaN : low + span * (code / 65534) ** 2;
    });
  }

  function add(parent, tag, attributes, text = "") {
    const element = document.createElementNS(chart.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
    return parent.appendChild(element);
  }

  const scale = ([low, high], from, to) => (value) => from + ((value - low) / (high - low || 1)) * (to - from);
  const number = (value) => (Number.isNaN(value) ? "–" : String(+value.toPrecision(Math.abs(value) < 10 ? 3 : 4)));
  const brief = (value) => (String(value).length > Math.max(value.toExponential().length, 7) ? value.toExponential() : String(value));

  function firstAt(time) {
    let [low, high] = [0, times.length - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (times[middle] < time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  // The least and greatest value in each half pixel, in unbroken stretches, so that no peak is lost and no gap bridged.
  function stretches(lows, highs, span) {
    const x = scale(span, LEFT, RIGHT);
    const found = [[]];
    for (let i = Math.max(firstAt(span[0]) - 1, 0), last = firstAt(span[1]); i <= last; i++) {
      const [points, place] = [found.at(-1), Math.round(2 * x(times[i])) / 2];
      const point = points.at(-1);
      if (Number.isNaN(lows[i])) {
        if (point) found.push([]);
      } else if (point?.x === place) {
        point.low = Math.min(point.low, lows[i]);
        point.high = Math.max(point.high, highs[i]);
      } else points.push({ x: place, low: lows[i], high: highs[i] });
    }
    return found.filter((points) => points.length);
  }

  function extent(...drawn) {
    const points = drawn.flat(2);
    const widen = ([low, high], point) => [Math.min(low, point.low), Math.max(high, point.high)];
    const [low, high] = points.length ? points.reduce(widen, [Infinity, -Infinity]) : [0, 1];
    return [low, high > low ? high : low + 1];
  }

  const edge = (points, side, y) => points.map((point) => `${point.x},${y(point[side]).toFixed(1)}`);
  const line = (drawn, y) => drawn.map((own) => `M${own.map((point) => [edge([point], "high", y), edge([point], "low", y)])}`).join("");
  const area = (drawn, y) => drawn.map((own) => `M${edge(own, "high", y)} ${edge(own, "low", y).reverse()}Z`).join("");

  function roundTicks([low, high], count, sizes) {
    const power = 10 ** Math.floor(Math.log10((high - low) / count));
    const size = (sizes ?? [1, 2, 5, 10].map((m) => m * power)).find((one) => (high - low) / one <= count);
    const first = Math.ceil(low / size);
    return Array.from({ length: Math.floor(high / size) - first + 1 }, (_, i) => +((first + i) * size).toPrecision(14));
  }

  function logTicks([low, high]) {
    const powers = roundTicks([Math.floor(Math.log10(low)), Math.log10(high)], 400, [1]);
    const ticks = powers.flatMap((power) => (high < 300 * low ? [1, 2, 5] : [1]).map((m) => +`${m}e${power}`));
    return ticks.filter((tick) => tick >= low && tick <= high);
  }

  const stamp = (time, length) => new Date(Math.round(time)).toISOString().slice(0, length).replace("T", " ");

  function timeTicks(span) {
    const length = span[1] - span[0];
    if (!data.dated) return roundTicks(span, 9).map((tick) => [tick, String(tick)]);
    if (length > 100 * DAY) {
      const months = span.map((time) => 12 * new Date(time).getUTCFullYear() + new Date(time).getUTCMonth());
      const ticks = roundTicks([months[0] + 1, months[1]], 9, [1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 12000]);
      const starts = ticks.map((month) => Date.UTC(Math.floor(month / 12), month % 12));
      return starts.map((time) => [time, stamp(time, ticks.every((month) => month % 12 === 0) ? 4 : 7)]);
    }
    const seconds = [0.001, 0.01, 0.1, 1, 5, 15, 60, 300, 900, 3600, 10800, 21600, 43200].map((count) => 1000 * count);
    const sizes = [...seconds, ...[1, 2, 7, 14, 28].map((count) => count * DAY)].filter((size) => size >= Math.min(spacing, DAY));
    const ticks = roundTicks(span, 7, sizes);
    const digits = [[DAY, 10], [6e4, 16], [1e3, 19], [1, 23]].find(([size]) => ticks.every((tick) => tick % size === 0))[1];
    return ticks.map((tick) => [tick, stamp(tick, digits)]);
  }

  function valueAxis(ticks, y, name, middle) {
    for (const tick of ticks) {
      add(chart, "path", { class: "rule", d: `M${LEFT},${y(tick)}H${RIGHT}` });
      add(chart, "text", { x: LEFT - 6, y: y(tick) + 4, "text-anchor": "end" }, brief(tick));
    }
    add(chart, "text", { transform: `translate(12,${middle}) rotate(-90)`, "text-anchor": "middle" }, name);
  }

  function shade(parent, spans, name, x, top, foot) {
    for (const [first, last] of spans) {
      const [from, to] = [Math.max(x(first), LEFT), Math.min(x(last), RIGHT)];
      if (to >= from) add(parent, "rect", { class: name, x: from, width: Math.max(to - from, 1), y: top, height: foot - top });
    }
  }

  function drawDriver(plot) {
    const drawn = stretches(series.driver, series.driver, view.span);
    const range = data.bars ? [0, Math.max(extent(drawn)[1], 1e-9)] : extent(drawn);
    const y = data.bars ? scale(range, 10, TOP - 14) : scale(range, TOP - 14, 10);
    const bars = drawn.flat().filter((point) => point.high > 0).map((point) => `M${point.x},10V${y(point.high).toFixed(1)}`);
    const width = data.bars ? Math.max((0.8 * spacing * (RIGHT - LEFT)) / (view.span[1] - view.span[0]), 0.8) : 1;
    add(plot, "path", { class: "driver", "stroke-width": width, d: data.bars ? bars.join("") : line(drawn, y) });
    valueAxis(roundTicks(range, 3), y, data.driver.length > 18 ? `${data.driver.slice(0, 17)}…` : data.driver, TOP / 2);
  }

  function drawOutput(plot) {
    const [lower, mean, upper] = ["lower", "mean", "upper"].map((part) => series[`${view.mode} ${part}`]);
    const [band, simulated, observed] = [[lower, upper], [mean, mean], [series.observed, series.observed]].map(
      ([lows, highs]) => stretches(lows, highs, view.span));
    let [low, high] = extent(band, simulated, observed);
    if (view.log) low = Math.min(Math.max(low, lowestFlow / 2), high / 2);
    else if (data.positive && low >= 0 && low < high / 3) low = 0;
    const warp = view.log ? (value) => Math.log(Math.max(value, low)) : (value) => value;
    const place = scale([warp(low), warp(high)], FOOT, TOP);
    const y = (value) => place(warp(value));
    add(plot, "path", { class: "band", d: area(band, y) });
    add(plot, "path", { class: "observed", d: line(observed, y) });
    add(plot, "path", { class: "mean", d: line(simulated, y) });
    const ticks = view.log && high > 8 * low ? logTicks([low, high]) : roundTicks([low, high], 7);
    valueAxis(ticks, y, data.output, (TOP + FOOT) / 2);
  }

  function draw() {
    const [x, overall] = [scale(view.span, LEFT, RIGHT), scale(whole, LEFT, RIGHT)];
    chart.replaceChildren();
    const plot = add(chart, "svg", { x: LEFT, width: RIGHT - LEFT, height: END, viewBox: `${LEFT} 0 ${RIGHT - LEFT} ${END}` });
    shade(plot, data.heldOut, "held", x, 10, FOOT);
    shade(plot, data.gaps, "gap", x, 10, FOOT);
    if (data.driver) drawDriver(plot);
    drawOutput(plot);
    for (const [time, text] of timeTicks(view.span)) {
      add(chart, "path", { class: "rule", d: `M${x(time)},${TOP}V${FOOT + 4}` });
      const middle = Math.min(x(time), 900 - 3.6 * text.length);
      add(chart, "text", { class: "time", x: middle, y: FOOT + 17, "text-anchor": "middle" }, text);
    }
    add(chart, "text", { x: (LEFT + RIGHT) / 2, y: FOOT + 34, "text-anchor": "middle" }, data.axis);
    const record = stretches(series.observed, series.observed, whole);
    shade(chart, data.heldOut, "held", overall, STRIP, END);
    add(chart, "path", { class: "strip", d: line(record, scale(extent(record), END - 1, STRIP + 1)) });
    shade(chart, [view.span], "window", overall, STRIP, END);
    add(chart, "g", { id: "pointer" });
  }

  function show([first, last], margin = 0) {
    const length = Math.min(Math.max((last - first) * (1 + 2 * margin), 6 * spacing), whole[1] - whole[0]);
    const start = Math.min(Math.max((first + last - length) / 2, whole[0]), whole[1] - length);
    view.span = [start, start + length];
    draw();
  }

  function pointed(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse());
    return { x: Math.min(Math.max(x, LEFT), RIGHT), inStrip: y > STRIP - 8 };
  }

  function readOut(time) {
    const i = firstAt(time - spacing / 2);
    const [lower, mean, upper] = ["lower", "mean", "upper"].map((part) => number(series[`${view.mode} ${part}`][i]));
    const when = data.dated ? stamp(times[i], spacing >= 0.9 * DAY ? 10 : spacing >= 6e4 ? 16 : 23) : +times[i].toPrecision(7);
    const driver = data.driver ? ` · ${data.driver}: ${number(series.driver[i])}` : "";
    byId("readout").textContent =
      `${when} · ${data.output}: observed ${number(series.observed[i])}, predicted ${mean} (${lower} to ${upper})${driver}`;
  }

  let grabbed = null;
  chart.onpointerdown = (event) => (grabbed = pointed(event));
  chart.onpointercancel = () => (grabbed = null);
  chart.ondblclick = () => show(whole);
  chart.onpointermove = (event) => {
    const here = pointed(event);
    const from = grabbed ?? here;
    byId("pointer").replaceChildren();
    const ends = [Math.min(from.x, here.x), Math.max(from.x, here.x)];
    shade(byId("pointer"), [ends], grabbed ? "window" : "gap", (x) => x, ...(from.inStrip ? [STRIP, END] : [10, FOOT]));
    readOut(scale([LEFT, RIGHT], ...(from.inStrip ? whole : view.span))(here.x));
  };
  chart.onpointerleave = () => grabbed || byId("pointer").replaceChildren();
  window.onpointerup = (event) => {
    if (!grabbed) return;
    const [from, to] = [grabbed, pointed(event)];
    const time = scale([LEFT, RIGHT], ...(from.inStrip ? whole : view.span));
    const half = (view.span[1] - view.span[0]) / 2;
    grabbed = null;
    if (Math.abs(to.x - from.x) > 4) show([time(Math.min(from.x, to.x)), time(Math.max(from.x, to.x))]);
    else if (from.inStrip) show([time(to.x) - half, time(to.x) + half]);
  };

  const pan = (share) => show(view.span.map((time) => time + share * (view.span[1] - view.span[0])));
  function choose(changes) {
    Object.assign(view, changes);
    for (const id of ["free", "ahead", "log"]) byId(id).setAttribute("aria-pressed", id === "log" ? view.log : id === view.mode);
    byId("mode").textContent = byId(view.mode).textContent.toLowerCase();
    draw();
  }

  const actions = {
    free: () => choose({ mode: "free" }),
    ahead: () => choose({ mode: "ahead" }),
    log: () => choose({ log: !view.log }),
    held: () => show([data.heldOut[0][0], data.heldOut.at(-1)[1]], 0.08),
    all: () => show(whole),
    in: () => show(view.span, -0.25),
    out: () => show(view.span, 0.5),
    earlier: () => pan(-0.5),
    later: () => pan(0.5),
  };
  for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
  document.querySelectorAll(".events tbody tr").forEach((row, i) => {
    row.onclick = () => {
      show(data.events[i], 1.5);
      byId("hydrograph").scrollIntoView();
    };
  });
  actions.held();
})();
