// The timeline. It draws only the lanes in view, and at most one span of a kind in each pixel.

const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR;
const TICKS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((n) => n * unit)),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
];
const HEIGHTS = { turn: 22, gate: 22, tool: 14, wait: 2, mark: 5 };
const MARGIN = 14, REACH = 4, NARROWEST = 10;

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const troubled = (span) => span.tone === "bad" || span.tone === "warn";
// What is drawn last, and what a click prefers: the small over the large, and trouble over both.
const layer = (span) => ({ turn: 0, wait: 1, gate: 2 })[span.kind] ?? { bad: 5, warn: 4 }[span.tone] ?? 3;

class Chart {
  constructor(root, { lanes, sessions, length }, onPick) {
    Object.assign(this, { root, lanes, sessions, length: Math.max(length, NARROWEST) });
    this.scroll = root.querySelector("#scroll");
    this.canvas = root.querySelector("canvas");
    this.selected = null;
    for (const lane of lanes) {
      lane.layered = lane.spans.toSorted((a, b) => layer(a) - layer(b));
      lane.start = lane.spans[0].start;
      lane.end = lane.spans.reduce((end, span) => Math.max(end, span.end), 0);
    }
    this.fit();
    this.listen(onPick);
  }

  // Hundreds of agents would be slivers on a whole night's axis, so it follows those in view.
  fit() {
    this.following = true;
    this.draw();
  }

  show(from, to) {
    this.following = false;
    this.frame(from, to);
    this.draw();
  }

  frame(from, to) {
    this.range = clamp(to - from, NARROWEST, this.length);
    this.from = clamp(from, 0, this.length - this.range);
  }

  follow(inView) {
    const agents = inView.filter((lane) => lane.isAgent || lane === this.selected?.lane);
    if (inView.length === this.lanes.length || !agents.length) this.frame(0, this.length);
    else this.frame(Math.min(...agents.map((lane) => lane.start)), Math.max(...agents.map((lane) => lane.end)));
  }

  zoom(factor, around = this.from + this.range / 2) {
    const range = clamp(this.range * factor, NARROWEST, this.length);
    const from = around - ((around - this.from) * range) / this.range;
    this.show(from, from + range);
  }

  select(span) {
    this.selected = span;
    if (span) {
      const top = span.lane.place * this.row;
      this.scroll.scrollTop = clamp(this.scroll.scrollTop, top + this.row - this.scroll.clientHeight, top);
      if (!this.following && (span.end < this.from || span.start > this.from + this.range)) {
        this.show(span.start - this.range / 2, span.start + this.range / 2);
      }
    }
    this.draw();
  }

  wallTime(position) {
    const [start, wall] = this.sessions.findLast(([start]) => start <= position);
    return new Date(wall + position - start).toISOString();
  }

  x(position) {
    return MARGIN + ((position - this.from) / this.range) * (this.width - 2 * MARGIN);
  }

  position(event) {
    const x = event.clientX - this.canvas.getBoundingClientRect().left;
    return this.from + ((x - MARGIN) / (this.width - 2 * MARGIN)) * this.range;
  }

  // Left, top within its lane, width and height.
  box(span) {
    const least = span.kind === "mark" ? HEIGHTS.mark : span.tone === "bad" || span.kind === "gate" ? 4 : 2;
    const left = Math.max(this.x(span.start), -MARGIN);
    const width = Math.min(this.x(span.end), this.width + MARGIN) - left;
    const height = HEIGHTS[span.kind], wide = Math.max(width, least);
    return [left - (wide - width) / 2, span.kind === "mark" && span.lane.isAgent ? 30.5 : 17 - height / 2, wide, height];
  }

  visible(lane) {
    return lane.layered.filter((span) => span.end >= this.from && span.start <= this.from + this.range);
  }

  at(event) {
    const bounds = this.canvas.getBoundingClientRect();
    const x = event.clientX - bounds.left, y = event.clientY - bounds.top - this.axis + this.scroll.scrollTop;
    const lane = this.lanes[Math.floor(y / this.row)];
    let best = null, nearest = Infinity;
    for (const span of lane && x >= 0 ? this.visible(lane) : []) {
      const [left, top, width, height] = this.box(span);
      const dx = Math.max(left - x, x - left - width, 0);
      const dy = Math.max(top - (y % this.row), (y % this.row) - top - height, 0);
      // A turn lies under everything, so it yields to whatever is within reach.
      const distance = span.kind === "turn" ? 2 * REACH : dx + dy;
      if (dx <= REACH && dy <= REACH && distance <= nearest) [best, nearest] = [span, distance];
    }
    return best;
  }

  draw() {
    const style = getComputedStyle(this.root), { canvas, scroll } = this;
    const size = (name) => parseFloat(style.getPropertyValue(`--${name}`));
    const colors = {};
    this.color = (name) => (colors[name] ??= style.getPropertyValue(`--${name}`));
    Object.assign(this, { axis: size("axis"), row: size("row"), width: scroll.clientWidth - size("names") });
    const height = this.root.clientHeight, pen = canvas.getContext("2d");
    Object.assign(canvas, { width: this.width * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(canvas.style, { width: `${this.width}px`, height: `${height}px` });
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${style.fontFamily}`;
    const inView = this.lanes.slice(scroll.scrollTop / this.row, Math.ceil((scroll.scrollTop + height) / this.row));
    if (this.following) this.follow(inView);
    this.drawAxis(pen, height);
    pen.font = `10px ${style.fontFamily}`;
    pen.beginPath();
    pen.rect(0, this.axis, this.width, height);
    pen.clip();
    for (const lane of inView) {
      pen.save();
      pen.translate(0, this.axis + lane.place * this.row - scroll.scrollTop);
      this.drawLane(pen, lane);
      pen.restore();
    }
  }

  drawAxis(pen, height) {
    const least = (this.range / this.width) * 80;
    const step = TICKS.find((tick) => tick >= least) ?? Math.ceil(least / DAY) * DAY;
    const [from, to] = step >= 6 * HOUR ? [5, 16] : [11, step >= MINUTE ? 16 : step >= SECOND ? 19 : 23];
    let free = 0;
    this.sessions.forEach(([start, wall], place) => {
      const end = Math.min(this.sessions[place + 1]?.[0] ?? Infinity, this.from + this.range);
      const shift = wall - start;
      for (let tick = Math.ceil((Math.max(start, this.from) + shift) / step) * step; tick - shift < end; tick += step) {
        const x = Math.round(this.x(tick - shift)), label = new Date(tick).toISOString().slice(from, to).replace("T", " ");
        pen.fillStyle = this.color("line");
        pen.fillRect(x, 8, 1, height);
        pen.fillStyle = this.color("quiet");
        const right = x + 5 + pen.measureText(label).width;
        if (x >= free && right <= this.width) {
          pen.fillText(label, x + 5, 18);
          free = right;
        }
      }
      pen.fillStyle = this.color("wait");
      if (place) pen.fillRect(Math.round(this.x(start)), this.axis - 4, 1, height);
    });
  }

  drawLane(pen, lane) {
    pen.fillStyle = this.color("line");
    pen.fillRect(0, 0, this.width, 1);
    const drawn = new Set();
    for (const span of this.visible(lane)) {
      const [left, top, width, height] = this.box(span);
      const key = `${span.kind} ${span.tone} ${Math.round(left)} ${Math.round(width)}`;
      if (drawn.has(key)) continue;
      drawn.add(key);
      pen.fillStyle = pen.strokeStyle = this.color(this.shade(span));
      pen.globalAlpha = span.kind === "mark" && span.tone === "quiet" ? 0.4 : 1;
      pen.beginPath();
      if (span.kind === "wait") {
        pen.setLineDash([4, 3]);
        pen.lineWidth = height;
        pen.moveTo(left, top + height / 2);
        pen.lineTo(left + width, top + height / 2);
        pen.stroke();
        continue;
      }
      pen.roundRect(left, top, width > 6 ? width - 1 : width, height, span.kind === "tool" ? 2 : 3);
      pen.fill();
      if (span.kind === "turn" && troubled(span)) {
        pen.fillStyle = this.color(span.tone);
        pen.fillRect(left, top - 3, width, 2);
      } else if (span.kind !== "turn" && width > 30) {
        pen.save();
        pen.clip();
        pen.fillStyle = this.color("panel");
        const words = span.kind === "gate" ? span.title.replace("gate: ", "").split(",")[0] : span.title;
        pen.fillText(words, Math.max(left, 0) + 4, top + height / 2 + 3.5);
        pen.restore();
      }
    }
    if (this.selected?.lane === lane) {
      const [left, top, width, height] = this.box(this.selected);
      pen.setLineDash([]);
      Object.assign(pen, { strokeStyle: this.color("text"), lineWidth: 1.5, globalAlpha: 1 });
      pen.beginPath();
      pen.roundRect(left - 2, top - 2, width + 3, height + 4, 4);
      pen.stroke();
    }
  }

  shade({ kind, tone }) {
    if (kind === "turn" || kind === "wait") return kind;
    if (tone !== "plain" && tone !== "quiet") return tone;
    return kind === "tool" ? "tool" : "wait";
  }

  listen(onPick) {
    const { scroll } = this, draw = () => this.draw();
    let drag = null;
    new ResizeObserver(draw).observe(scroll);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
    scroll.addEventListener("scroll", draw);
    scroll.addEventListener("pointerdown", (event) => {
      drag = { x: event.clientX, held: this.position(event), moved: false };
    });
    scroll.addEventListener("pointermove", (event) => {
      if (event.buttons && drag && (drag.moved ||= Math.abs(event.clientX - drag.x) > REACH)) {
        const from = this.from + drag.held - this.position(event);
        this.show(from, from + this.range);
      } else {
        const span = this.at(event);
        scroll.title = span?.title ?? "";
        scroll.style.cursor = span ? "pointer" : "";
      }
    });
    scroll.addEventListener("click", (event) => {
      if (!drag?.moved && !event.target.closest("button")) onPick(this.at(event));
    });
    scroll.addEventListener("wheel", (event) => {
      if (event.ctrlKey || event.metaKey) {
        this.zoom(Math.exp(clamp(event.deltaY, -50, 50) / 100), this.position(event));
      } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
        const from = this.from + (event.deltaX / this.width) * this.range;
        this.show(from, from + this.range);
      } else return;
      event.preventDefault();
    }, { passive: false });
  }
}
