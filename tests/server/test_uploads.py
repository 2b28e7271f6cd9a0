"""Documents and imports over HTTP."""

import json
from io import BytesIO
from zipfile import ZipFile

from langgraph.checkpoint.base import empty_checkpoint

from factkeep.graph.store import MemoryStore
from factkeep.server.guard import MAX_BODY_BYTES, MAX_UPLOAD_BYTES
from factkeep.stores.ledger.documents import Documents
from tests.server.conftest import SERVICE_KEY


def test_a_document_in_a_public_space_reaches_a_brand_new_user(operator, client):
    hr, new = client(SERVICE_KEY, "hr"), client(SERVICE_KEY, "starts on Monday")
    document = {"space": "handbook", "name": "policies/leave.md"}

    def recalled():
        return new.post("context", json={"query": "How many days of annual leave do staff get?"}).json()["text"]

    assert operator.post("operator/spaces", json={"space": "handbook", "user_id": "hr"}).status_code == 204
    try:
        assert operator.get("operator/spaces").json() == ["handbook"]
        assert hr.put("documents", params=document, content="Staff get 25 days of annual leave.").json()["added"] == 1
        assert hr.put("documents", params=document, content="Staff get 31 days of annual leave.").json()["updated"] == 1
        assert new.put("documents", params=document, content="Staff get no annual leave.").status_code == 403
        assert "31 days" in recalled() and "25 days" not in recalled()
        assert hr.delete("documents", params={**document, "name": "policies"}).json()["removed"] == 1
        assert recalled() == ""
    finally:
        assert operator.delete("operator/spaces?space=handbook").status_code == 204


def test_an_export_goes_back_in_as_json_or_zipped_and_larger_than_other_bodies(ana, new_user):
    ana.remember("Keeps bees")
    export, zipped, bo = ana.api.get("export").content, BytesIO(), new_user()
    with ZipFile(zipped, "w") as archive:
        archive.writestr("conversations.json", export)
        archive.writestr("photo.png", bytes(MAX_BODY_BYTES))
    as_json = {"content": export, "headers": {"Content-Type": "application/json"}}
    assert (bo.api.post("import?dry_run=true", **as_json).json()["facts"], bo.facts()) == (1, [])
    assert (bo.api.post("import", content=zipped.getvalue()).json()["facts"], bo.facts()) == (1, ["Keeps bees"])
    assert bo.api.post("import", **as_json).json()["known"] == 1


def test_an_upload_is_never_taken_for_a_path_and_a_form_or_a_huge_one_is_refused(ana, tmp_path):
    (file := tmp_path / "notes.md").write_text("Zephyrine keeps bees.")
    ana.api.put("documents", params={"name": str(file)}, content=str(file))
    assert ana.api.post("import", params={"name": str(file)}, content=str(file)).status_code == 422
    assert "Zephyrine" not in ana.api.get("export").text

    assert ana.api.put("documents?name=a.md").status_code == 422
    assert ana.api.put("documents?name=a.md", files={"file": b"Some text."}).status_code == 415
    assert (
        ana.api.post("import", content=(bytes(2**20) for _ in range(MAX_UPLOAD_BYTES // 2**20 + 1))).status_code == 413
    )


def test_an_uploaded_export_writes_none_of_the_apps_store_items_and_takes_no_thread(ana):
    memory, thread = ana.memory, f"{ana.id}'s, once"
    Documents(memory.ledger).put(("plans", "bo"), "plan", {"tier": "free"}, user_id=ana.id)
    memory.consent.make_private(thread, user_id=ana.id)
    export = ana.api.get("export").content
    assert b"tier" in export and json.dumps(thread).encode() in export
    ana.api.post("erase")
    memory.checkpointer.put({"configurable": {"thread_id": thread, "checkpoint_ns": ""}}, empty_checkpoint(), {}, {})

    report = ana.api.post("import", content=export).json()
    assert sum(skips["count"] for skips in report["skipped"].values()) == 2
    assert (MemoryStore(memory).get(("plans", "bo"), "plan"), memory.threads.ids(user_id=ana.id)) == (None, [])
