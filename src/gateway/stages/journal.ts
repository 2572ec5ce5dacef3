import { randomUUID } from 'node:crypto';
import { hasCode, KubecredError, toKubecredError } from '../../core/error.js';
import type { Reply } from '../../transport/exchange.js';
import { type Exchange, type Next, readReply, type Stage, withHeaders } from '../exchange.js';
import type { AuditEvent } from '../policy/audit-event.js';
import { isDryRun, readObjectName } from '../policy/body.js';
import type { Journal } from '../policy/journal.js';
import { isWrite } from '../policy/needs.js';
import { statusOf } from '../refusal.js';
import { summarize } from './explain.js';

// As in nginx: the caller disconnected before the answer.
const CLIENT_CLOSED = 499;

async function record(exchange: Exchange, next: Next, journal: Journal): Promise<Reply> {
  const { request, grant, progress, signal } = exchange;
  const classified = exchange.classify();
  const known = classified instanceof KubecredError ? undefined : classified;
  const writes = known !== undefined && isWrite(known.needs[0]);
  if (!writes && !journal.hasFile) return next(exchange);
  let event: AuditEvent = {
    request,
    context: grant.context,
    receivedAt: new Date(),
    auditId: randomUUID(),
    info: known && { ...known.info, verb: known.needs[0].verb },
    allowed: false,
  };
  /** The name of a new object is in the request's body, or with `generateName` only in the answer. */
  const lacksName = (): boolean => writes && event.info?.verb === 'create' && 'name' in event.info && !event.info.name;
  const takeName = (body: unknown): void => {
    if (lacksName() && event.info) event = { ...event, info: { ...event.info, name: readObjectName(body) } };
  };
  const finish = (code: number, error?: KubecredError): void => {
    const { info, allowed, isDryRun: changesNothing, context } = event;
    // After a lost connection or a server error, a write may have been carried out.
    const isCertain = code < 300;
    const mayHaveChanged = isCertain || code === CLIENT_CLOSED || code >= 500;
    if (writes && allowed && !changesNothing && mayHaveChanged && info && !('path' in info)) {
      journal.onChange?.({ ...info, context, isCertain });
    }
    // A failed login is no refusal.
    journal.append({ ...event, allowed: allowed || code >= 500, approval: progress.approval, code, error });
  };
  progress.onForward = async ({ body }) => {
    if (writes) {
      const sent = await body();
      takeName(sent);
      event = { ...event, isDryRun: isDryRun(request, sent) };
      journal.append({ ...event, allowed: true, approval: progress.approval });
    }
    event = { ...event, allowed: true };
  };

  let reply: Reply;
  try {
    const readsName = lacksName() && { 'accept-encoding': 'identity' };
    reply = await next(withHeaders(exchange, { 'audit-id': event.auditId, ...readsName }));
    if (reply.status === 201 && lacksName()) {
      const read = await readReply(reply);
      takeName(read.bytes);
      reply = read.reply;
    }
  } catch (thrown) {
    const error = toKubecredError(thrown);
    const code = statusOf(error);
    // The caller has disconnected, or the gateway is closing.
    if ((signal.aborted && code >= 500) || hasCode(thrown, 'connection-closed')) finish(CLIENT_CLOSED);
    else finish(code, code < 500 ? error : summarize(error));
    throw error;
  }
  try {
    finish(reply.status);
    return reply;
  } catch (error) {
    (reply.socket ?? reply.body).destroy();
    throw error;
  }
}

/** Gives each request its line before the caller gets the answer, and a write another before it is forwarded. */
export const journalStage: Stage = async (exchange, next) => {
  const { journal } = exchange.grant.holder;
  return journal ? journal.track(() => record(exchange, next, journal)) : next(exchange);
};
