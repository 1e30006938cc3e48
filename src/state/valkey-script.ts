import { ID_LENGTH } from "./cipher.ts";

export const KEY = "postern:state:v1";

/** How long a mirror may be read after it last heard from the server, and so the longest that one can delay a write. */
export const LEASE_MS = 2000;

/** A place in the log. An epoch ends when the server is found to have lost records. */
export interface Position {
  readonly epoch: string;
  readonly sequence: number;
  /** The id of the record at `sequence`. */
  readonly last: string;
}

export interface SyncRequest extends Position {
  readonly database: number;
  readonly channel: string;
  readonly mirror: string;
  /** Used only if an epoch must begin. */
  readonly nextEpoch: string;
  /** What an empty server starts from. With "", it is left empty. */
  readonly emptySnapshot: string;
  /** `follow` asks for what comes after the position, `load` for everything; `leave` gives up the lease. */
  readonly intent: "follow" | "load" | "leave";
}

export type SyncReply = [
  epoch: string,
  head: number,
  last: string,
  /** Not empty if the mirror must start again from it. Then nothing was appended, and no lease given. */
  snapshot: string,
  records: string[],
  leased: 0 | 1,
  /** Every other mirror that holds a lease has applied the log this far. */
  applied: number,
  recordsSize: number,
  snapshotSize: number,
];

/**
 * All that Postern asks of the server, as one atomic step. Its arguments are a `SyncRequest`, a snapshot at that
 * position or "", and records to append. It keeps one hash, so that eviction takes everything or nothing.
 */
export const SYNC_SCRIPT = `
local ask = cjson.decode(ARGV[1])
if ask.database > 0 then redis.call('SELECT', ask.database) end
local function get(field) return redis.call('HGET', KEYS[1], field) end
local function set(...) redis.call('HSET', KEYS[1], ...) end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Nobody gets a lease until forgotten leases have run out, and the mirrors have had time to restore what they hold.
local function beginEpoch() set('epoch', ask.nextEpoch, 'opens', now + ${LEASE_MS}, 'mirrors', '{}') end

if not get('epoch') then
  if ask.emptySnapshot == '' then return redis.error_reply('no proxy has used it yet') end
  set('base', 0, 'head', 0, 'baseId', '', 'size', 0, 'snapshot', ask.emptySnapshot)
  beginEpoch()
end
local base, head = tonumber(get('base')), tonumber(get('head'))
local function idAt(sequence)
  return sequence == base and get('baseId') or string.sub(get(sequence), 1, ${ID_LENGTH})
end

local known = ask.epoch == get('epoch') and ask.sequence >= base
if known and (ask.sequence > head or idAt(ask.sequence) ~= ask.last) then
  beginEpoch()
  known = false
end
local follows = known and ask.intent == 'follow'

if follows and ARGV[2] ~= '' then
  set('base', ask.sequence, 'baseId', ask.last, 'size', 0, 'snapshot', ARGV[2])
  for sequence = base + 1, ask.sequence do redis.call('HDEL', KEYS[1], sequence) end
  base = ask.sequence
end
if follows and #ARGV > 2 then
  for index = 3, #ARGV do
    head = head + 1
    set(head, ARGV[index], 'head', head, 'size', get('size') + #ARGV[index])
  end
  redis.call('PUBLISH', ask.channel, ask.mirror)
end

local mirrors, applied = cjson.decode(get('mirrors')), head
for id, mirror in pairs(mirrors) do
  if mirror.ends <= now then mirrors[id] = nil
  elseif id ~= ask.mirror then applied = math.min(applied, mirror.sequence) end
end
local leased = follows and now >= tonumber(get('opens'))
if leased then mirrors[ask.mirror] = { sequence = ask.sequence, ends = now + ${LEASE_MS} } end
if ask.intent == 'leave' then mirrors[ask.mirror] = nil end
set('mirrors', cjson.encode(mirrors))
if ask.intent == 'leave' then return end

local records = {}
for sequence = (follows and ask.sequence or base) + 1, head do records[#records + 1] = get(sequence) end
return {
  get('epoch'), head, idAt(head), follows and '' or get('snapshot'), records, leased and 1 or 0, applied,
  tonumber(get('size')), redis.call('HSTRLEN', KEYS[1], 'snapshot'),
}
`;
