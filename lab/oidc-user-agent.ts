import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import { text } from 'node:stream/consumers';
import type { Scratch } from './scratch.js';
import { startHttpServer } from './servers.js';

export interface Page {
  readonly status: number;
  readonly headers: http.IncomingHttpHeaders;
  readonly text: string;
}

/** A program to name in BROWSER. */
export interface Browser {
  readonly path: string;
  /** The addresses that it was started with. */
  readonly tabs: readonly string[];
  /** Who signs in at each new tab. With no one, the tab stays unanswered. */
  user: string | undefined;
  close(): Promise<void>;
}

/** A person at a browser, without the browser. */
export interface UserAgent {
  /** Follows redirects and submits each form, and returns the last page. */
  signIn(url: string, user: string): Promise<Page>;
  startBrowser(scratch: Scratch, user?: string): Promise<Browser>;
}

export function createUserAgent(ca: string): UserAgent {
  const load = async (url: URL, cookies: Map<string, string>, form?: URLSearchParams): Promise<Page> => {
    const cookie = [...cookies].map((pair) => pair.join('=')).join('; ');
    const headers = { cookie, accept: 'text/html', 'content-type': 'application/x-www-form-urlencoded' };
    const options = { method: form ? 'POST' : 'GET', headers, ca, family: 4, agent: false };
    const request = (url.protocol === 'https:' ? https : http).request(url, options).end(form?.toString());
    const [response] = (await once(request, 'response')) as [http.IncomingMessage];
    for (const line of response.headers['set-cookie'] ?? []) {
      const [, name = '', value = ''] = /^([^=]*)=([^;]*)/.exec(line) ?? [];
      cookies.set(name, value);
    }
    return { status: response.statusCode ?? 0, headers: response.headers, text: await text(response) };
  };

  const signIn: UserAgent['signIn'] = async (start, user) => {
    const cookies = new Map<string, string>();
    let [url, form]: [URL, URLSearchParams?] = [new URL(start)];
    for (let step = 0; step < 20; step++) {
      const page: Page = await load(url, cookies, form);
      const { location } = page.headers;
      if (!location && !page.text.includes('<form')) return page;
      const hidden = page.text.matchAll(/<input type="hidden" name="(\w+)" value="([^"]*)"/g);
      const fields = Object.fromEntries(Array.from(hidden, ([, name, value]) => [name, value]));
      form = location ? undefined : new URLSearchParams({ ...fields, login: user });
      url = new URL(location ?? /<form[^>]* action="([^"]*)"/.exec(page.text)?.[1] ?? '', url);
    }
    throw new Error('The login does not end');
  };

  const startBrowser: UserAgent['startBrowser'] = async (scratch, user) => {
    const tabs: string[] = [];
    const listener = await startHttpServer(async (request, response) => {
      const url = await text(request);
      tabs.push(url);
      response.end();
      if (browser.user) await signIn(url, browser.user);
    });
    const script = `#!${process.execPath}\nrequire('node:http').request('${listener.url}', { method: 'POST', agent: false }, (reply) => reply.resume()).end(process.argv[2]);\n`;
    const path = await scratch.write(`browser-${listener.port}.cjs`, script, 0o755);
    const browser: Browser = { path, tabs, user, close: () => listener.close() };
    return browser;
  };
  return { signIn, startBrowser };
}
