import shutil

import pytest

from distbow.errors import InputError

LABELS = {"img/a.png": "01", "img/café b.png": "Größe 1", "img/c.png": "NA"}
PLAIN = "path,label\nimg/a.png,01\nimg/café b.png,Größe 1\nimg/c.png,NA\n"
BODY = PLAIN.partition("\n")[2]
FULL = "img/a.png,01,Train,p1\nimg/café b.png,Größe 1,validation,p1\nimg/c.png,NA,TEST,p2\n"


@pytest.fixture
def listed(write, load, root):
    write(*LABELS)

    def load_list(text, encoding="utf-8", **options):
        write("list.csv", content=text.encode(encoding))
        return load(root / "list.csv", **options)

    return load_list


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        BODY,
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " "),
        BODY.replace(",", "   "),
        PLAIN.replace(",", " , ").replace("\n", "\r"),
        "sep=;\r\n" + PLAIN.replace(",", ";").replace("\n", ";;\r\n") + ";;;\r\n",
        "Batch 7,May\n\n# a remark\n" + PLAIN.replace("path,label", "File Name,Class"),
        "Bild,Sorte\n" + BODY,
        PLAIN.replace("/", "\\"),
        PLAIN + "path,label\n",
        ',class_id,class,image,notes\n0,1,01,img/a.png,"x, ""y"""\n'
        '1,2,"Größe 1",./img/café b.png,\n2,3,NA,img/c.png,"two\nlines"',
    ],
)
def test_forms_of_one_list(listed, table, text):
    assert table(listed(text)) == LABELS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(listed, table, encoding):
    assert table(listed(PLAIN, encoding)) == LABELS


@pytest.mark.parametrize("header", ["", "file,class,split,group\n", "path,label,set,patient_id\n"])
@pytest.mark.parametrize("delimiter", [",", " "])
def test_split_and_group_columns(listed, table, header, delimiter):
    dataset = listed((header + FULL).replace(",", delimiter))
    assert list(map(table(dataset).get, LABELS)) == [
        ("01", "train"),
        ("Größe 1", "val"),
        ("NA", "test"),
    ]
    group = dict(zip(dataset.names, dataset.groups, strict=True))
    assert group["img/a.png"] == group["img/café b.png"] != group["img/c.png"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN + "img/gone.png,NA\n", r"1 missing file .*img/gone\.png \(line 5\)"),
        (PLAIN + "img/gone,NA\n", r"img/gone \(line 5\)"),
        (PLAIN.replace("img/", ""), "dataset.image_folder"),
        (PLAIN.replace(",NA", ","), "line 4 has no label"),
        (PLAIN.replace(",NA", ",N,A"), "line 4 has 3 cells"),
        ("path,label,split,group\n" + FULL.replace("TEST", "tset"), "line 4: the split is 'tset'"),
        ("path,kind,split,site\n" + FULL, "is the label: kind, site"),
        ("path,group\n" + BODY, "no column of labels"),
        ("path,label,note\nimg/a.png,,x\n", "no column of labels"),
        ("path,label\n", "no row of list.csv names an image"),
        ("", "no row of list.csv names an image"),
    ],
)
def test_bad_lists(listed, text, message):
    with pytest.raises(InputError, match=message):
        listed(text)


def test_options_settle_a_list(listed, table):
    columns = {"label": "kind", "group": "site", "split": ""}
    dataset = listed("path,kind,split,site\n" + FULL, columns=columns)
    assert (table(dataset), dataset.declared_groups) == (LABELS, 2)
    assert len(listed(PLAIN.replace("img/", ""), image_folder="img")) == 3
    dataset = listed(PLAIN + "img/gone.png,NA\n", skip_unreadable=True)
    assert [file["path"] for file in dataset.skipped] == ["img/gone.png"]


def test_a_list_inside_a_folder_or_archive_is_found(listed, load, tmp_path, table):
    listed(PLAIN)
    assert table(load()) == LABELS
    assert table(load(shutil.make_archive(tmp_path / "set", "zip", tmp_path, "data"))) == LABELS


def test_a_list_that_contradicts_the_folders_beside_it(write, load):
    write("cat/a.png", "cat/b.png", "dog/a.png")
    write("labels.txt", content=b"cat/a.png 0\ncat/b.png 0\ndog/a.png 1\n")
    assert load().classes == ("cat", "dog")
    write("labels.txt", content=b"cat/a.png old\ncat/b.png young\ndog/a.png old\n")
    with pytest.raises(InputError, match=r"labels\.txt gives other classes"):
        load()
    assert load(layout="list").classes == ("old", "young")
    assert load(layout="classes").classes == ("cat", "dog")
