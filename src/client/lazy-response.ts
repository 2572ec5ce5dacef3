import type { Readable } from 'node:stream';
import { readAll } from './reply.js';
import { toWebStream } from './web-stream.js';

type BodyMembers = 'body' | 'bodyUsed' | 'text' | 'json' | 'arrayBuffer' | 'bytes' | 'blob' | 'formData' | 'clone';

// The same class. Its types call these members fields, which a subclass may not replace with accessors.
const Head: new (body: null, init: ResponseInit) => Omit<Response, BodyMembers> = Response;

const utf8 = new TextDecoder();

/**
 * A Response whose body holds no connection while it is small and unread: one that has arrived, or a stream that reads
 * ahead. A web stream costs nearly as much as the request itself, so `text()` and `json()` do without one. Every other
 * use goes to an ordinary Response.
 */
export class LazyResponse extends Head {
  readonly #source: Buffer | Readable;
  #ordinary: Response | undefined;
  #read = false;

  constructor(source: Buffer | Readable, init: ResponseInit) {
    super(null, init);
    this.#source = source;
  }

  #asOrdinary(): Response {
    if (this.#ordinary) return this.#ordinary;
    const { status, statusText, headers } = this;
    const source = this.#read ? Buffer.alloc(0) : this.#source;
    this.#ordinary = new Response(Buffer.isBuffer(source) ? source : toWebStream(source), {
      status,
      statusText,
      headers,
    });
    if (this.#read) void this.#ordinary.arrayBuffer();
    return this.#ordinary;
  }

  async text(): Promise<string> {
    if (this.#ordinary || this.#read) return this.#asOrdinary().text();
    this.#read = true;
    const source = this.#source;
    return utf8.decode(Buffer.isBuffer(source) ? source : await readAll(source));
  }

  async json(): Promise<unknown> {
    return JSON.parse(await this.text());
  }

  get bodyUsed(): boolean {
    return this.#read || (this.#ordinary?.bodyUsed ?? false);
  }

  get body(): Response['body'] {
    return this.#asOrdinary().body;
  }

  arrayBuffer(): Promise<ArrayBuffer> {
    return this.#asOrdinary().arrayBuffer();
  }

  async bytes(): Promise<Uint8Array<ArrayBuffer>> {
    return new Uint8Array(await this.arrayBuffer());
  }

  blob(): ReturnType<Response['blob']> {
    return this.#asOrdinary().blob();
  }

  formData(): ReturnType<Response['formData']> {
    return this.#asOrdinary().formData();
  }

  clone(): Response {
    return this.#asOrdinary().clone();
  }
}
