import { keepPainted, type Frame } from "../shared/canvas.js";
import { blockDetails, instantDetails } from "./details.js";
import { boxOf, layOut, paint, type Layout } from "./paint.js";
import { Raster } from "./raster.js";
import type { View } from "./view.js";

/** A place on the canvas, in CSS pixels. */
export interface Point {
  x: number;
  y: number;
}

/** The canvas of address against time, and the box of details that floats over it. */
export class Chart {
  view: View | undefined;
  /** Where the mouse is, while it hovers. */
  pointer: Point | undefined;
  readonly repaint: () => void;
  readonly #canvas: HTMLCanvasElement;
  readonly #tooltip: HTMLElement;
  readonly #blocks = document.createElement("canvas");
  #layout: Layout | undefined;
  #raster: Raster | undefined;
  /** What the raster was drawn from; hovering and moving the cursor change none of it. */
  #drawnFrom: unknown[] = [];

  constructor(canvas: HTMLCanvasElement, tooltip: HTMLElement) {
    this.#canvas = canvas;
    this.#tooltip = tooltip;
    this.repaint = keepPainted(canvas, (frame) => this.view && this.#paint(frame, this.view));
  }

  /** A point as shares of the map, from its top left. They pass 0 and 1 outside it. */
  shares({ x, y }: Point): Point {
    const map = this.#layout?.map ?? { x: 0, y: 0, width: 1, height: 1 };
    return { x: (x - map.x) / map.width, y: (y - map.y) / map.height };
  }

  /** What is drawn at a point. */
  at(point: Point): { instant: number; span: number | undefined } | undefined {
    const { x, y } = this.shares(point);
    return x < 0 ? undefined : this.#raster?.at(x, y);
  }

  #paint(frame: Frame, view: View): void {
    const layout = (this.#layout = layOut(frame, view));
    const raster = this.#drawBlocks(view, layout, frame.scale);
    const hovered = this.pointer && this.at(this.pointer);
    const span = hovered ? hovered.span : view.selected;
    paint(frame, view, layout, raster, this.#blocks, span);
    this.#canvas.classList.toggle("zoomed", view.addresses.zoomed);

    if (span !== undefined) {
      const box = boxOf(view, layout.map, span);
      const cursorX = layout.map.x + view.time.shareOf(view.cursor + 0.5) * layout.map.width;
      const anchor = hovered ? this.pointer! : { x: cursorX, y: box.y + box.height / 2 };
      this.#showTooltip(frame, anchor, blockDetails(view.scene, span));
    } else if (hovered && layout.curves) {
      this.#showTooltip(frame, this.pointer!, instantDetails(view.scene, hovered.instant));
    } else {
      this.#tooltip.hidden = true;
    }
  }

  #drawBlocks(view: View, { map }: Layout, scale: number): Raster {
    const width = Math.max(Math.round(map.width * scale), 1);
    const height = Math.max(Math.round(map.height * scale), 1);
    if (this.#raster?.image.width !== width || this.#raster.image.height !== height) {
      this.#raster = new Raster(width, height);
      Object.assign(this.#blocks, { width, height });
    }
    const { scene, time, addresses, lit } = view;
    const inputs = [this.#raster, scene, lit, time.from, time.to, addresses.from, addresses.to];
    if (inputs.some((input, index) => input !== this.#drawnFrom[index])) {
      this.#drawnFrom = inputs;
      this.#raster.draw(scene, time, addresses, lit);
      this.#blocks.getContext("2d")!.putImageData(this.#raster.image, 0, 0);
    }
    return this.#raster;
  }

  #showTooltip(frame: Frame, { x, y }: Point, content: HTMLElement[]): void {
    const tooltip = this.#tooltip;
    tooltip.replaceChildren(...content);
    tooltip.hidden = false;
    const beside = (at: number, size: number, room: number) =>
      Math.max(0, Math.min(at + 14 + size <= room ? at + 14 : at - 14 - size, room - size));
    const left = beside(x, tooltip.offsetWidth, frame.width);
    tooltip.style.translate = `${left}px ${beside(y, tooltip.offsetHeight, frame.height)}px`;
  }
}
