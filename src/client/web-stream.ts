import { finished, type Readable } from 'node:stream';

// A body under this size drains even if nobody reads it, which frees its connection.
const READ_AHEAD_BYTES = 64 * 1024;

export function toWebStream(body: Readable): ReadableStream<Uint8Array> {
  let cancelled = false;
  return new ReadableStream<Uint8Array>(
    {
      start(controller): void {
        body.on('data', (chunk: Buffer) => {
          if (cancelled) return;
          controller.enqueue(chunk);
          if ((controller.desiredSize ?? 0) <= 0) body.pause();
        });
        finished(body, (error) => {
          if (cancelled) return;
          if (error) controller.error(error);
          else controller.close();
        });
      },
      pull: () => void body.resume(),
      cancel(): void {
        cancelled = true;
        body.destroy();
      },
    },
    { highWaterMark: READ_AHEAD_BYTES, size: (chunk) => chunk.byteLength },
  );
}
