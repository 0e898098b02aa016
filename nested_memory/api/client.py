"""The public client: an operation reads its arguments, does its work, and builds a reply."""

import copy
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, TypedDict, Unpack, cast, get_args, overload

from nested_memory import model, paths, tasks, validate, workers
from nested_memory.api import replies
from nested_memory.api.types import (
    AddReply,
    CompressReply,
    ConversationsReply,
    DecideReply,
    EntitiesReply,
    FileChange,
    ForgetPreview,
    ForgetReply,
    GetReply,
    ImportGitReply,
    JobsReply,
    JournalReply,
    LastMonthReply,
    LessonJson,
    ListReply,
    MemoryJson,
    MostToldJson,
    MoveReply,
    ProjectJson,
    ProjectsReply,
    RenameProjectReply,
    ReviewReply,
    RuleJson,
    RulesReply,
    SearchReply,
    SharedFileJson,
    SharedReply,
    ShareReply,
    StatsReply,
    StatusReply,
    SyncPreview,
    SyncReply,
    UndoReply,
    UpdateReply,
    WhyReply,
    WorkerJson,
    WriteReply,
)
from nested_memory.config import load_settings
from nested_memory.context import Context, enter_project
from nested_memory.database import Pool
from nested_memory.errors import AmbiguousId, InvalidInput, NestedMemoryError, NotFound
from nested_memory.inject import briefing
from nested_memory.memories import forgetting, journal, steering, visibility, writing
from nested_memory.model import GLOBAL, TOP_LAYER, Json, Memory, Origin, iso, short_id
from nested_memory.providers import provider_name
from nested_memory.repository import checkout, git, identity, projects, symbols
from nested_memory.repository.checkout import Checkout
from nested_memory.repository.projects import EVERY_PROJECT, GLOBAL_NAME
from nested_memory.search.query import Query
from nested_memory.search.ranking import search
from nested_memory.search.recall import outdated_by
from nested_memory.store import (
    backlog,
    browsing,
    conversations,
    hookstate,
    jobs,
    lineage,
    review,
    told,
    tombstones,
)
from nested_memory.store import memories as memory_store
from nested_memory.store import projects as project_store
from nested_memory.store import sync as sync_store
from nested_memory.store.connection import Database, explained
from nested_memory.store.jobs import JobArgs
from nested_memory.store.memories import Selection
from nested_memory.text import dates
from nested_memory.transfer import sync

if TYPE_CHECKING:
    from nested_memory.transfer.team import Change

Layer = int | str

Names = Sequence[str] | str


class _Filters(TypedDict, total=False):
    source: str | None
    origin: str | None
    tags: Names | None
    project: str | None
    before: str | date | None


_BELOW_TOP = range(1, TOP_LAYER)


_MONTH = timedelta(days=30)

_MOST_TOLD = 5


class NestedMemory:
    """One database, seen from one project. It opens on first use, and threads may share it.

    `db` and `project` default to the settings, and `project` then to the working folder's.
    A bad argument raises InvalidInput, an unknown id NotFound, anything else NestedMemoryError.
    """

    def __init__(
        self, db: str | os.PathLike[str] | None = None, *, project: str | None = None
    ) -> None:
        self._settings = load_settings(db=db and os.fspath(db))
        self._pool = Pool()
        self._project = validate.name(project, "project")
        self._actor = model.actor_in_shell()
        self._folder: str | None = None
        self._is_typed = self._actor == "user"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. A later call opens them again."""
        self._pool.close()

    def in_project(self, project: str | None) -> Self:
        """Return the same database, seen from a project, from `global` or from `all`."""
        view = copy.copy(self)
        view._project = validate.name(project, "project") or self._project
        return view

    def serving(self, actor: model.Actor, folder: str | None = None) -> Self:
        """Return the same database for a server's requests. This is not public.

        A server's environment tells neither who is asking, nor whose key it holds.
        """
        view = copy.copy(self)
        view._actor, view._is_typed, view._folder = actor, False, folder or self._folder
        return view

    @contextmanager
    def context(self) -> Iterator[Context]:
        """Yield a context with a pooled connection. This is not public.

        The project is detected on each call, since a repository may gain a remote meanwhile.
        """
        with self._pool.context(self._settings) as ctx:
            here = enter_project(ctx, self._folder)
            seen = here.within(self._project)
            # The working folder's code says nothing about another project's memories.
            checkout = here.checkout if seen.project in (here.project, GLOBAL) else None
            yield replace(seen, checkout=checkout, actor=self._actor)

    def _find(self, ctx: Context, id: object) -> Memory:
        return memory_store.find(ctx.db, validate.name(id, "id"), ctx.scope())

    def _find_all(self, ctx: Context, ids: Names, field: str) -> Sequence[Memory]:
        return [*dict.fromkeys(self._find(ctx, each) for each in validate.names(ids, field))]

    # Writing

    def add(
        self,
        content: str,
        *,
        layer: Layer = 1,
        tags: Names = (),
        importance: float = 0.5,
        source: str | None = None,
        replaces: Names = (),
        entities: Sequence[str | Mapping[str, str]] = (),
        files: Names = (),
        quote: str | None = None,
        pinned: bool = False,
        until: str | None = None,
        before: Names | None = None,
        unless_ran: Names | None = None,
    ) -> AddReply:
        """Store a memory, in place of those whose ids are in `replaces`."""
        with self.context() as ctx:
            memory = Memory(
                content=validate.content(content),
                created_at=ctx.now(),
                layer=validate.layer(layer),
                project=ctx.project,
                tags=validate.tags(tags),
                importance=validate.importance(importance),
                source=validate.name(source, "source"),
                origin=ctx.actor,
                quote=_quote(quote),
                branch=ctx.checkout.branch if ctx.checkout and ctx.project else "",
                files=symbols.given_paths(files, ctx.checkout),
                pinned=validate.boolean(pinned, "pinned"),
                pinned_by=ctx.actor if pinned else "user",
                **_terms(until, before, unless_ran),
            )
            written = writing.add(
                ctx,
                memory,
                replaces=[each.id for each in self._find_all(ctx, replaces, "replaces")],
                mentions=validate.entities(entities),
            )
            similar = [each for each in outdated_by(ctx, written.memory) if not each.is_exchange]
            return {**replies.added(ctx, written, similar), **_start_due_work(ctx, written.memory)}

    def update(
        self,
        id: str,
        *,
        content: str | None = None,
        tags: Names | None = None,
        importance: float | None = None,
        pinned: bool | None = None,
        quote: str | None = None,
        until: str | None = None,
        before: Names | None = None,
        unless_ran: Names | None = None,
        muted: bool | None = None,
        wrong: bool | None = None,
    ) -> UpdateReply:
        """Change a memory, and return the one now current. New content supersedes the old."""
        fields = {
            "tags": None if tags is None else validate.tags(tags),
            "importance": validate.optional(validate.importance, importance, "importance"),
            "pinned": validate.optional(validate.boolean, pinned, "pinned"),
            **_terms(until, before, unless_ran),
        }
        changes = {name: value for name, value in fields.items() if value is not None}
        wrong = validate.optional(validate.boolean, wrong, "wrong")
        if wrong or muted is not None:
            if content is not None or changes:
                raise InvalidInput("wrong and muted go alone. To correct a memory, give content.")
            return self._steer(id, wrong=bool(wrong), muted=muted, quote=_quote(quote))
        if _quote(quote):
            changes["quote"] = _quote(quote)
        if content is None and not changes:
            raise InvalidInput(
                "Nothing to change. Give content, tags, importance, pinned or until."
            )
        text = None if content is None else validate.content(content)
        with self.context() as ctx:
            old = lineage.latest(ctx.db, self._find(ctx, id).id)
            is_users_edit = ctx.actor == "user" and (text or "pinned" in changes)
            with (
                review.undoable(ctx.db, "user", "edit", old.id) if is_users_edit else nullcontext()
            ):
                written = writing.update(ctx, old.id, text, **changes)
            return {**replies.updated(ctx, written), **_start_due_work(ctx, written.memory)}

    def _steer(self, id: str, *, wrong: bool, muted: object, quote: str) -> UpdateReply:
        with self.context() as ctx:
            memory, done = lineage.latest(ctx.db, self._find(ctx, id).id), True
            if wrong or validate.boolean(muted, "muted"):
                done = steering.request(ctx, memory, "wrong" if wrong else "mute", quote)
            else:
                steering.set_muted(ctx, memory.id, muted=False)
            memory = memory_store.find(ctx.db, memory.id)
            written = writing.Written(memory, disputed=() if done else (memory.id,))
            return {**replies.updated(ctx, written), **_start_due_work(ctx, memory)}

    def forget(self, id: str, *, confirm: bool = False) -> ForgetReply:
        """Delete a memory, its earlier versions and all that was distilled from it.

        An agent is first shown what else would go, and then calls again with `confirm`.
        """
        with self.context() as ctx:
            memory = self._find(ctx, id)
            if ctx.actor != "user" and not validate.boolean(confirm, "confirm"):
                derived = forgetting.plan(ctx, [memory]).derived
                if others := [
                    e for e in derived if e.current and e.layer > 1 and e.content != memory.content
                ]:
                    return replies.not_yet_forgotten(ctx, others)
            forgotten = forgetting.forget(ctx, memory.id)
            start_after_forget(ctx)
            return replies.forgotten(ctx, forgotten)

    # Reading

    def search(
        self,
        query: str,
        *,
        layer: Layer | None = None,
        tags: Names = (),
        min_importance: float | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        history: bool = False,
        limit: int = 10,
        explain: bool = False,
        files: Names = (),
    ) -> SearchReply:
        """Return the memories that answer a plain question, best first.

        `files` keeps to those tied to one of these files or folders. With those or with a date,
        `query` may be blank.
        """
        with self.context() as ctx:
            start, end = dates.read_period(since, until, ctx.now())
            wanted = Query(
                text=validate.text(query, "query", validate.MAX_QUERY),
                scope=ctx.scope(),
                layer=validate.optional(validate.layer, layer, "layer"),
                tags=read_tags(ctx, tags),
                min_importance=validate.optional(
                    validate.importance, min_importance, "min_importance"
                ),
                since=start,
                until=end,
                history=validate.boolean(history, "history"),
                limit=validate.limit(limit),
                files=symbols.given_paths(files, ctx.checkout),
            )
            return replies.found(ctx, search(ctx, wanted), explain=explain)

    def list(
        self,
        *,
        layer: Layer | None = None,
        tags: Names = (),
        limit: int = 20,
        cursor: str | None = None,
    ) -> ListReply:
        """List current memories, newest first. Pass `next_cursor` as `cursor` to go on."""
        limit = validate.limit(limit)
        with self.context() as ctx:
            memories_and_one_more = memory_store.newest(
                ctx.db,
                ctx.scope(),
                limit=limit + 1,
                layer=validate.optional(validate.layer, layer, "layer"),
                tags=read_tags(ctx, tags),
                before=validate.optional(replies.read_cursor, cursor, "cursor"),
            )
            return replies.page(ctx, memories_and_one_more, limit)

    def get(self, id: str) -> GetReply:
        """Return a memory, with its sources, what was derived from it, and its history."""
        with self.context() as ctx, ctx.db.snapshot():
            return replies.detail(ctx, self._find(ctx, id))

    def entities(self, *, type: str | None = None, limit: int = 100) -> EntitiesReply:
        """List the people, tools and other things that memories name, most mentioned first."""
        kind = validate.name(type, "type").lower()
        with self.context() as ctx:
            counted = memory_store.most_mentioned(
                ctx.db, ctx.scope(), kind=kind, limit=validate.limit(limit)
            )
        return {"entities": [{**replies.entity(each), "mentions": n} for each, n in counted]}

    def journal(
        self,
        conversation: str | None = None,
        *,
        since: str | date | None = None,
        until: str | date | None = None,
        branch: str | None = None,
        unfinished: bool = False,
        limit: int | None = None,
    ) -> JournalReply:
        """List what each conversation did and left to do, newest first, or give one in order."""
        with self.context() as ctx, ctx.db.snapshot():
            if prefix := validate.name(conversation, "conversation"):
                return replies.conversation(ctx, journal.find(ctx, prefix))
            period = dates.read_period(since, until, ctx.now())
            entries = journal.select(
                ctx,
                *period,
                branch=validate.name(branch, "branch"),
                unfinished=validate.boolean(unfinished, "unfinished"),
            )
            most = validate.MAX_LIMIT if any(period) else 20
            return replies.entries(ctx, entries, validate.limit(most if limit is None else limit))

    def briefing(self) -> str:
        """Return what an agent is told at the start of a conversation."""
        with self.context() as ctx:
            return briefing.compose(ctx).text

    # Many at once

    @overload
    def forget_many(
        self, ids: Names = (), *, dry_run: Literal[True], **filters: Unpack[_Filters]
    ) -> ForgetPreview: ...
    @overload
    def forget_many(
        self, ids: Names = (), *, dry_run: Literal[False] = False, **filters: Unpack[_Filters]
    ) -> ForgetReply: ...
    def forget_many(
        self,
        ids: Names = (),
        *,
        source: str | None = None,
        origin: str | None = None,
        tags: Names | None = None,
        project: str | None = None,
        before: str | date | None = None,
        dry_run: bool = False,
    ) -> ForgetReply | ForgetPreview:
        """Forget the memories that have one of these ids, if any are given, and pass every filter.

        Without `ids` or `project`, filters cover what a search would. A dry run deletes nothing,
        and returns the `count`, a `sample`, and the ids that were `selected`.
        """
        with self.context() as ctx:
            filters = _read_filters(
                ctx, source=source, origin=origin, tags=tags, project=project, before=before
            )
            targets, elsewhere = self._find_all(ctx, ids, "ids"), []
            if filters:
                filters = filters._replace(ids=[each.id for each in targets])
                if not targets and project is None:
                    filters = filters._replace(scope=ctx.scope())
                    elsewhere = _matches_elsewhere(ctx, filters)
                targets = memory_store.matching(ctx.db, filters)
            elif not targets:
                raise InvalidInput(
                    "Nothing to forget. Give an id, or a source, origin, tags, project or date."
                )
            reply: ForgetReply | ForgetPreview
            if validate.boolean(dry_run, "dry_run"):
                reply = replies.forget_preview(ctx, targets)
            else:
                if rules := [each for each in targets if each.current and each.has_authority]:
                    model.require_user(ctx.actor, f"forget their rule {short_id(rules[0].id)}")
                forgotten = forgetting.forget(ctx, *(each.id for each in targets))
                start_after_forget(ctx)
                reply = replies.forgotten(ctx, forgotten)
        if elsewhere:
            reply["other_projects"] = elsewhere
        return reply

    def move(
        self, ids: Names, *, project: str | None = None, layer: Layer | None = None
    ) -> MoveReply:
        """Move memories to another project, to `global` or to another layer, with their lineage."""
        to_layer = validate.optional(validate.layer, layer, "layer")
        if project is None and to_layer is None:
            raise InvalidInput("Nowhere to move to. Give a project, global or a layer.")
        with self.context() as ctx:
            to_project = _read_destination(ctx, project)
            found = self._find_all(ctx, ids, "ids")
            moved = steering.move(ctx, found, project=to_project, layer=to_layer)
            start_if_due(ctx)
            reply: MoveReply = {"moved": replies.as_they_stand(ctx, moved)}
            if to_project is not None and (staying := steering.left_behind(ctx.db, moved)):
                reply["staying"] = replies.as_they_stand(ctx, staying)
            return reply

    # Commits

    def import_git(self) -> ImportGitReply:
        """Keep the current branch's commits that give a reason, now. No model is called."""
        from nested_memory.anchors import checking

        with self.context() as ctx:
            if ctx.checkout is None:
                raise InvalidInput(
                    "The working folder is not in a git repository of this project, so there "
                    "are no commits to read. Run this inside the repository."
                )
            if not ctx.project:
                raise InvalidInput("Commits belong to their project, and cannot be global.")
            report = checking.read_history(ctx, ctx.checkout, again=True)
            checking.check(ctx, ctx.checkout)
            tasks.enqueue_due(ctx, ctx.project)
            workers.wake(ctx)
            return {
                "format": "git",
                "project": ctx.project,
                "commits": report.read,
                "imported": report.added,
                "duplicates": report.known,
                "reverted": report.reverted,
                "notes": checking.limits(ctx.checkout, report),
            }

    # Jobs

    def compress(self, *, layer: Layer = 1, auto_l4: bool | None = None) -> CompressReply:
        """Ask the worker to distill what is pending in `layer`, and return the job's id at once."""
        from_layer = validate.layer(layer)
        if from_layer == TOP_LAYER:
            raise InvalidInput("layer takes 1, 2 or 3 here: there is no layer above L4.")
        auto_l4 = validate.optional(validate.boolean, auto_l4, "auto_l4")
        with self.context() as ctx:
            if self._is_typed:
                workers.make_way(ctx.settings)
            tasks.enqueue_git(ctx)
            started = [
                tasks.enqueue_compress(ctx, project=project, layer=from_layer, auto_l4=auto_l4)
                for project in _to_compress(ctx, from_layer)
            ]
            workers.ensure_running(ctx.settings, [job.id for job in started if self._is_typed])
            report = workers.report(ctx, started[-1].id)
        reply = CompressReply(job_id=report["job_id"], status=report["status"])
        if report["hint"]:
            reply["hint"] = report["hint"]
        return reply

    def compress_status(self, job_id: str | None = None) -> StatusReply:
        """Return a job's status; with no id, the latest job's."""
        with self.context() as ctx:
            return cast(StatusReply, workers.report(ctx, validate.name(job_id, "job_id") or None))

    def follow(self, job_id: str) -> Iterator[StatusReply]:
        """Yield a job's status repeatedly, until it ends or will not move for 30 seconds."""
        with self.context() as ctx:
            for report in workers.follow(ctx, validate.name(job_id, "job_id")):
                yield cast(StatusReply, report)

    def jobs(self, *, limit: int = 20) -> JobsReply:
        """List the recent jobs of every project, newest first."""
        with self.context() as ctx:
            return {"jobs": workers.recent(ctx, validate.limit(limit))}

    # Projects

    def projects(self) -> ProjectsReply:
        """Return each project with its size, aliases and folders, and any doubt about this one."""
        with self.context() as ctx, ctx.db.snapshot():
            sizes, known = _sizes(ctx), project_store.every_place(ctx.db)
            listed: list[ProjectJson] = [
                {
                    "name": name or projects.GLOBAL_NAME,
                    "memories": sizes[name],
                    "aliases": project_store.aliases(ctx.db, name),
                    "folders": sorted({each.folder for each in known if each.project == name}),
                }
                for name in sorted({*sizes, *filter(None, [ctx.project])})
            ]
            return {"project": ctx.project or None, "projects": listed, "warnings": [*ctx.notices]}

    def rename_project(self, old: str, new: str) -> RenameProjectReply:
        """Give a project a name that no other has. Its old name keeps working."""
        with self.context() as ctx, ctx.db.transaction():
            source, target = _existing(ctx, old), projects.named(validate.name(new, "new"))
            if target == GLOBAL:
                raise InvalidInput(f"A project cannot be called {new!r}. Choose another name.")
            owner = project_store.alias(ctx.db, target)
            if target != source and (
                project_store.exists(ctx.db, target) or (owner and owner.project != source)
            ):
                raise InvalidInput(f"{target} is taken. `nmem projects merge` joins two projects.")
            return _move(ctx, source, target)

    def merge_projects(
        self, source: str, into: str, *, dry_run: bool = False
    ) -> RenameProjectReply:
        """Move all of a project's memories into another. A backup is made first."""
        with self.context() as ctx, ctx.db.transaction():
            return _move(ctx, _existing(ctx, source), _existing(ctx, into), dry_run=dry_run)

    def separate_project(self) -> str:
        """Declare the working folder a project of its own, and return that project's name."""
        with self.context() as ctx:
            return identity.separate(ctx.db, projects.detect())

    # Statistics

    def stats(self) -> StatsReply:
        """Return each layer's size and pending count, the worker, tokens spent, and warnings."""
        with self.context() as ctx:
            scope = ctx.scope()
            by_project = memory_store.counts_by_project(ctx.db, scope)
            pending = {
                str(layer): [count.pending for count in by_project if count.layer == layer]
                for layer in _BELOW_TOP
            }
            worker = cast(WorkerJson, workers.state(ctx))
            return {
                "project": ctx.project or None,
                "layers": {
                    str(layer): n for layer, n in memory_store.count_current(ctx.db, scope).items()
                },
                "pending": {layer: sum(each) for layer, each in pending.items()},
                "most_pending": {layer: max(each, default=0) for layer, each in pending.items()},
                "thresholds": {str(layer): ctx.settings.threshold(layer) for layer in _BELOW_TOP},
                "worker": worker,
                # A service has an environment of its own, so the worker knows best.
                "provider": worker.get("provider") or provider_name(ctx.settings),
                "tokens": {
                    "today": jobs.tokens_spent(ctx.db, ctx.today()),
                    "daily_budget": ctx.settings.daily_tokens,
                },
                "warnings": [*ctx.notices, *review.warning_messages(ctx.db, ctx.scope())],
            }

    # Sync

    def sync_preview(self, remote: str | None = None, *, count: bool = True) -> SyncPreview:
        """Return what a sync with `remote`, or else the remembered one, lets leave this machine."""
        with self.context() as ctx:
            url = sync.resolve_remote(ctx, _remote(remote))
            first = sync.is_new(ctx, url)
            leaving, staying = sync.census(ctx) if count or first else ({}, {})
        return {"remote": url, "first": first, "leaving": leaving, "staying": dict(staying.items())}

    def sync(self, remote: str | None = None, *, purge: bool = False) -> SyncReply:
        """Remember `remote`, a git URL or path, and ask the worker to sync with it.

        With `purge`, the remote's history is replaced by one commit that holds no forgotten text.
        """
        args: JobArgs = {"purge": True} if validate.boolean(purge, "purge") else {}
        with self.context() as ctx:
            if sync.is_new(ctx, url := sync.resolve_remote(ctx, _remote(remote))):
                model.require_user(ctx.actor, "send memories to a new remote")
            sync.join(ctx, url)
            job = tasks.enqueue(ctx, "sync", project=None, args=args)
            workers.wake(ctx)
            report = workers.report(ctx, job.id)
        reply = SyncReply(job_id=job.id, status=report["status"])
        if report["hint"]:
            reply["hint"] = report["hint"]
        return reply

    def stop_sync(self) -> None:
        """Forget the remote. Every memory stays, here and there."""
        with self.context() as ctx:
            sync.leave(ctx)

    # Sharing with a team

    def share(self, ids: Names, *, dry_run: bool = False) -> ShareReply:
        """Write facts to `.claude/rules/` and procedures to `.claude/skills/`. Commit nothing."""
        from nested_memory.transfer import team

        with self.context() as ctx, _watched(ctx) as here:
            if not (memories := self._find_all(ctx, ids, "ids")):
                raise InvalidInput("Nothing to share. Give the id of a fact or a procedure.")
            return _carry_out(here, team.plan_share(ctx, here, memories), dry_run)

    def update_shared(self, *, dry_run: bool = False) -> ShareReply:
        """Rewrite or remove the shared files that are out of date, unless a person edited them."""
        from nested_memory.transfer import team

        with self._repository() as (ctx, here):
            return _carry_out(here, team.plan_update(ctx, here), dry_run)

    def shared(self) -> SharedReply:
        """List this repository's shared files, each with its `problem` if it is out of date."""
        from nested_memory.transfer import team

        with self._repository() as (ctx, here):
            files = [
                SharedFileJson(
                    path=each.file.path,
                    id=each.file.mark.id if each.file.mark else None,
                    problem=each.problem,
                    reason=each.reason,
                    edited=each.file.edited,
                )
                for each in team.check(here, ctx)
            ]
            return {"files": files, "candidates": replies.worth_sharing(ctx, files) if ctx else []}

    @contextmanager
    def _repository(self) -> Iterator[tuple[Context | None, Checkout]]:
        """Yield the checkout, and a context if there is a database. CI has none, and gets none."""
        if not self._settings.db.exists():
            yield None, _required(checkout.find())
            return
        with self.context() as ctx, _watched(ctx) as here:
            yield ctx, here

    # What was told

    def conversations(self, *, limit: int = 20, offset: int = 0) -> ConversationsReply:
        """List the conversations that the hooks have answered, the latest first."""
        limit, offset = validate.limit(limit), validate.integer(offset, "offset", 0, 10**9)
        with self._log() as (ctx, state, names):
            ids = told.latest(state, names, limit, offset)
            return {
                "conversations": [replies.logged_conversation(ctx, state, each) for each in ids]
            }

    def why(self, conversation: str | None = None) -> WhyReply:
        """Return what a conversation was told, when and why. The default is the latest here."""
        prefix = validate.name(conversation, "conversation")
        with self._log() as (ctx, state, names):
            ids = [_find(state, prefix)] if prefix else told.latest(state, names, 1, 0)
            if not ids:
                return {"conversation": None, "events": []}
            steps = steering.last_steps(ctx.db)
            events = [replies.telling(ctx, each, steps) for each in told.tellings(state, ids[0])]
            return {
                "conversation": replies.logged_conversation(ctx, state, ids[0]),
                "events": events,
            }

    def last_month(self) -> LastMonthReply:
        """Count what was told in the last 30 days, and which learned failures still recur."""
        with self._log() as (ctx, state, names):
            start = ctx.now() - _MONTH
            totals = told.totals(state, names, start)
            most = told.most_told(state, names, start, _MOST_TOLD)
            lessons = conversations.recurrences(ctx.db, ctx.scope(), start)
            return {
                "since": iso(max(start, told.full_since(state) or start)),
                "conversations": told.count_conversations(state, names, start),
                "chars": sum(each.chars for each in totals),
                "events": [{"event": e.kind, "times": e.times, "chars": e.chars} for e in totals],
                "most_told": [
                    MostToldJson(
                        **replies.as_it_stands(ctx, memory), conversations=count, chars=chars
                    )
                    for memory_id, count, chars in most
                    if (memory := memory_store.get(ctx.db, memory_id))
                ],
                "lessons": [
                    LessonJson(
                        **replies.as_it_stands(ctx, each.lesson),
                        failed_before=each.before,
                        failed_since=each.since,
                        failed_last_month=each.recently,
                    )
                    for each in sorted(lessons, key=lambda each: each.recently, reverse=True)
                ],
            }

    def rules(self) -> RulesReply:
        """List the rules and habits, the most repeated first, with how often the user said each."""
        from nested_memory.distill import habits

        with self.context() as ctx, ctx.db.snapshot():
            found = sorted(habits.repetitions(ctx), key=lambda each: -len(each.said_at))
            return {
                "rules": [
                    RuleJson(
                        **replies.with_holds(ctx, memory),
                        learned_at=iso(learned_at),
                        said_before=sum(each <= learned_at for each in said_at),
                        said_since=sum(each > learned_at for each in said_at),
                        said_at=list(map(iso, said_at)),
                    )
                    for memory, learned_at, said_at in found
                ]
            }

    @contextmanager
    def _log(self) -> Iterator[tuple[Context, Database, Sequence[str]]]:
        """Yield the log, and the names that this project has in it, which a rename leaves alone."""
        with self.context() as ctx, hookstate.opened(ctx.settings.db) as state:
            scope, names = ctx.scope(), told.projects(state)
            yield ctx, state, [n for n in names if not scope or replies.renamed(ctx, n) == scope[0]]

    # Steering

    def mark_wrong(self, id: str) -> MemoryJson:
        """Make a memory history. Neither it nor what repeats it is told any more."""
        with self.context() as ctx:
            memory_id = self._find(ctx, id).id
            steering.mark_wrong(ctx, memory_id)
            _start_due_work(ctx, memory_store.find(ctx.db, memory_id))
            return replies.by_id(ctx, memory_id)

    def mute(self, id: str, *, muted: bool = True) -> MemoryJson:
        """Stop telling a memory, or with `muted` false tell it again. A search still finds it."""
        with self.context() as ctx:
            memory_id = lineage.latest(ctx.db, self._find(ctx, id).id).id
            steering.set_muted(ctx, memory_id, muted=validate.boolean(muted, "muted"))
            return replies.by_id(ctx, memory_id)

    def undo(self, id: str | None = None) -> UndoReply:
        """Take back the last wrong, mute, edit, move or review of a memory, or the last of all."""
        with self.context() as ctx:
            step = steering.undo(ctx, None if id is None else self._find(ctx, id).id)
            _start_due_work(ctx, memory_store.find(ctx.db, step.memory_id))
            return {"undone": step.action, "memory": replies.by_id(ctx, step.memory_id)}

    def review(self) -> ReviewReply:
        """List what awaits the user's yes or no."""
        from nested_memory.transfer import team

        with self.context() as ctx:
            scope = ctx.scope()
            if ctx.checkout and ctx.project:
                team.watch(ctx, ctx.checkout)
            steering.propose_global(ctx, scope)
            with ctx.db.snapshot():
                return {
                    "items": [
                        replies.review_item(ctx, each) for each in steering.review_items(ctx, scope)
                    ]
                }

    def decide(self, id: str, choice: str, *, content: str | None = None) -> DecideReply:
        """Answer a review item with one of its `choices`. `content` accepts it in other words."""

        text, path = None if content is None else validate.content(content), ""
        with self.context() as ctx:
            model.require_user(ctx.actor, "answer a review")
            with ctx.db.transaction():
                item = steering.find_item(ctx, validate.name(id, "id"))
                choices = steering.CHOICES[item.kind]
                verdict = next((each for each in choices if each == choice), None)
                if verdict is None:
                    raise validate.error("choice", f"one of {', '.join(choices)}", choice)
                if text and not (item.draft and verdict == "accept"):
                    raise InvalidInput("content goes only with accepting an item that has a draft.")
                writes_files = item.kind in ("shared", "skill") and verdict == "accept"
                held = None if writes_files else steering.decide(ctx, item, verdict, text)
            if item.memory:
                _start_due_work(ctx, item.memory)
            if writes_files:
                from nested_memory.transfer import team

                if item.kind == "shared":
                    team.update_file(ctx, _required(ctx.checkout), Path(item.text))
                else:
                    path = team.write_skill(_required(ctx.checkout).root, text or item.draft)
                    steering.decide(ctx, item, verdict, None)
            held = held and visibility.as_seen(ctx, [held])[0]
        reply: DecideReply = {
            "id": item.id,
            "choice": verdict,
            "memory": replies.public(held) if held else None,
            "undo": item.memory.id if item.memory and not writes_files else None,
        }
        if path:
            reply["path"] = path
        return reply


def _start_due_work(ctx: Context, memory: Memory) -> WriteReply:
    """Enqueue what a write made due. A failure is only a warning: the memory is stored."""
    try:
        with explained(ctx.db.path):
            job = tasks.enqueue_due(ctx, memory.project)
            workers.wake(ctx)
    except (NestedMemoryError, OSError) as error:
        return {"warnings": [f"Stored, but distillation did not start: {error}"]}
    return {"job_id": job.id} if job else {}


def _terms(until: object, before: object, unless_ran: object) -> Json:
    """Read those of a memory's end and commands that are given."""
    read = {
        "until": validate.optional(validate.day, until, "until"),
        "before": validate.optional(validate.commands, before, "before"),
        "unless_ran": validate.optional(validate.commands, unless_ran, "unless_ran"),
    }
    return {name: value for name, value in read.items() if value is not None}


def _quote(value: object) -> str:
    return "" if value is None else validate.text(value, "quote", validate.MAX_QUERY).strip()


def read_tags(ctx: Context, given: Names) -> list[str]:
    """Read a filter's tags. A leading # is dropped, unless a memory's tag really has one."""
    return [
        plain
        for tag in validate.tags(given)
        for plain in ([tag] if browsing.has_tag(ctx.db, tag) else validate.without_hashes(tag))
    ]


def _read_filters(
    ctx: Context, *, source: object, origin: object, tags: object, project: object, before: object
) -> Selection | None:
    """Return the selection that the filters make, or None if none is given.

    A blank filter is an error, since an unset shell variable must not widen a deletion.
    """
    given = {"source": source, "origin": origin, "tags": tags, "project": project, "before": before}
    if all(value is None for value in given.values()):
        return None
    for field, value in given.items():
        if value is not None and not (
            validate.tags(value) if field == "tags" else f"{value}".strip()
        ):
            raise InvalidInput(f"{field} is blank. Give it a value, or leave it out.")
    name = validate.name(project, "project")
    named = validate.name(source, "source")
    return Selection(
        scope=(ctx.resolve(name),) if name and name.lower() != EVERY_PROJECT else None,
        source=named,
        path=paths.as_text(paths.absolute(named)) if os.path.dirname(named) else None,
        origin=validate.optional(_origin, origin, "origin"),
        tags=validate.tags(tags),
        before=validate.optional(validate.parse_datetime, before, "before"),
    )


def _read_destination(ctx: Context, project: object) -> str | None:
    """Return the project to move memories to, or None to leave them in theirs."""
    if project is None:
        return None
    name = validate.name(project, "project")
    if not name or name.lower() == EVERY_PROJECT:
        raise validate.error("project", f"a project's name or {GLOBAL_NAME}", project)
    return ctx.resolve(name)


def _matches_elsewhere(ctx: Context, filters: Selection) -> list[str]:
    """Name the projects outside the selection's scope in which its other filters match."""
    everywhere = memory_store.matching(ctx.db, filters._replace(scope=None))
    others = {each.project for each in everywhere} - {*(filters.scope or ()), GLOBAL}
    return sorted(others) if filters.scope else []


def _origin(value: object, field: str) -> Origin:
    origins: tuple[Origin, ...] = get_args(Origin)
    for origin in origins:
        if origin == str(value).strip().lower():
            return origin
    raise validate.error(field, f"one of {', '.join(origins)}", value)


def _to_compress(ctx: Context, layer: int) -> list[str | None]:
    """Return the projects in scope that get a job each, ending with the one that is reported."""
    if (scope := ctx.scope()) is None:
        return [None]
    return [each for each in reversed(scope) if backlog.has_any(ctx.db, each, layer)] or [
        ctx.project
    ]


def _sizes(ctx: Context) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for count in memory_store.counts_by_project(ctx.db, None):
        sizes[count.project] += count.current
    return sizes


def _existing(ctx: Context, given: str) -> str:
    name = ctx.resolve(validate.name(given, "project"))
    if name == GLOBAL:
        raise InvalidInput("Name one project. `nmem move` moves memories to and from global.")
    in_use = name == ctx.project or any(
        name in (each.project, each.doubt) for each in project_store.every_place(ctx.db)
    )
    if not (in_use or project_store.exists(ctx.db, name)):
        raise NotFound(f"There is no project {given!r}. `nmem projects` lists them.")
    return name


def _move(ctx: Context, source: str, target: str, *, dry_run: bool = False) -> RenameProjectReply:
    if source == target:
        raise InvalidInput(f"Both names already mean {target}.")
    if project_store.exists(ctx.db, target):
        model.require_user(ctx.actor, "merge projects")
    moved = _sizes(ctx)[source]
    if not dry_run:
        project_store.rename(ctx.db, source, target, chosen=True)
    return {"project": target, "former": source, "moved": moved}


def start_if_due(ctx: Context) -> None:
    """Launch a worker after a change that enqueues no job, so that the change travels soon."""
    if sync.is_due(ctx):
        workers.ensure_running(ctx.settings)


def start_after_forget(ctx: Context) -> None:
    """Have the worker take forgotten text out of the remote, even if it syncs only on request."""
    if sync_store.remote(ctx.db) and tombstones.in_remote(ctx.db):
        tasks.enqueue(ctx, "sync", project=None, args={})
        workers.wake(ctx)
    else:
        start_if_due(ctx)


def _remote(value: object) -> str | None:
    return None if value is None else validate.text(value, "remote", limit=2_000)


@contextmanager
def _watched(ctx: Context) -> Iterator[Checkout]:
    """Check the anchors before an operation, and bring the review queue up to date after it."""
    from nested_memory.anchors import checking
    from nested_memory.transfer import team

    here = _required(ctx.checkout)
    checking.check(ctx, here)
    yield here
    team.watch(ctx, here)


def _required(here: Checkout | None) -> Checkout:
    if here is None:
        raise InvalidInput("Shared files live in the project's git repository. Run nmem inside it.")
    return here


def _carry_out(here: Checkout, changes: Sequence["Change"], dry_run: object) -> ShareReply:
    from nested_memory.transfer import team

    if not validate.boolean(dry_run, "dry_run"):
        team.apply(here.root, changes)
    return {
        "root": str(here.root),
        "changes": [
            FileChange(action=each.action, path=each.path, text=each.text, reason=each.reason)
            for each in changes
        ],
        "ignored": _any_ignored(here, [each.path for each in changes if each.action == "write"]),
    }


def _any_ignored(here: Checkout, paths: Sequence[str]) -> bool:
    try:
        return bool(paths and git.run(here.root, "check-ignore", "--", *paths))
    except git.GitError:  # It exits with 1 when none is.
        return False


def _find(state: Database, prefix: str) -> str:
    found = told.starting_with(state, prefix)
    if not found:
        raise NotFound(f"No conversation {prefix!r} is in the log. `nmem why --list` shows them.")
    if found[1:] and found[0] != prefix:
        raise AmbiguousId(prefix)
    return found[0]
