/** The page's colours, which follow the light or dark setting. */
export type Theme = Record<"text" | "muted" | "line" | "plot" | "accent" | "mark", string>;

export interface Frame {
  context: CanvasRenderingContext2D;
  /** In CSS pixels, which are also the context's units. */
  width: number;
  height: number;
  /** Device pixels to a CSS pixel. */
  scale: number;
  theme: Theme;
}

/**
 * Paints the canvas whenever its size or the colour scheme changes. Returns a function that asks
 * for another paint; all calls before the next frame share one.
 */
export function keepPainted(canvas: HTMLCanvasElement, paint: (frame: Frame) => void): () => void {
  let requested = false;
  const repaint = () => {
    if (requested) return;
    requested = true;
    requestAnimationFrame(() => {
      requested = false;
      if (canvas.clientWidth > 0) paint(startFrame(canvas));
    });
  };
  new ResizeObserver(repaint).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", repaint);
  return repaint;
}

function startFrame(canvas: HTMLCanvasElement): Frame {
  const { clientWidth: width, clientHeight: height } = canvas;
  const scale = devicePixelRatio;
  const size = { width: Math.round(width * scale), height: Math.round(height * scale) };
  if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
  const context = canvas.getContext("2d")!;
  context.setTransform(scale, 0, 0, scale, 0, 0);
  context.clearRect(0, 0, width + 1, height + 1);
  const style = getComputedStyle(canvas);
  context.font = `11px ${style.fontFamily}`;
  const colour = (name: keyof Theme) => style.getPropertyValue(`--${name}`);
  const theme = {
    text: colour("text"),
    muted: colour("muted"),
    line: colour("line"),
    plot: colour("plot"),
    accent: colour("accent"),
    mark: colour("mark"),
  };
  return { context, width, height, scale, theme };
}
