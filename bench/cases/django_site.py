"""Django's own applications, driven through its admin site. `load` makes the data, and `use` the traffic."""

import random
import sys

import django
from django.conf import settings

APPS = ["admin", "auth", "contenttypes", "sessions", "messages", "sites", "flatpages", "redirects"]
settings.configure(
    SECRET_KEY="only for a benchmark",
    ALLOWED_HOSTS=["testserver"],
    ROOT_URLCONF=__name__,
    SITE_ID=1,
    STATIC_URL="/static/",
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}},
    INSTALLED_APPS=[f"django.contrib.{app}" for app in APPS],
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
        "django.contrib.redirects.middleware.RedirectFallbackMiddleware",
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "APP_DIRS": True,
            "OPTIONS": {
                "context_processors": [
                    "django.template.context_processors.request",
                    "django.contrib.auth.context_processors.auth",
                    "django.contrib.messages.context_processors.messages",
                ]
            },
        }
    ],
)
django.setup()
urlpatterns = [django.urls.path("admin/", django.contrib.admin.site.urls)]
model = django.apps.apps.get_model
User, Group, Permission = (model("auth", name) for name in ["User", "Group", "Permission"])
Page, Redirect = model("flatpages", "FlatPage"), model("redirects", "Redirect")
USERS, GROUPS, PAGES, STAFF = 3000, 20, 200, 10
rng = random.Random(1)


def load() -> None:
    django.core.management.call_command("migrate", verbosity=0)
    password = django.contrib.auth.hashers.make_password("open sesame")
    users = User.objects.bulk_create(
        User(username=f"user{n}", email=f"user{n}@example.org", password=password, is_staff=n < STAFF)
        for n in range(USERS)
    )
    groups = Group.objects.bulk_create(Group(name=f"group {n}") for n in range(GROUPS))
    for group in groups:
        group.permissions.set(Permission.objects.all())
    User.groups.through.objects.bulk_create(
        User.groups.through(user=user, group=group) for user in users for group in rng.sample(groups, 2)
    )
    for page in Page.objects.bulk_create(Page(url=f"/page/{n}/", title=f"Page {n}") for n in range(PAGES)):
        page.sites.add(1)
    Redirect.objects.bulk_create(Redirect(site_id=1, old_path=f"/old/{n}/", new_path="/") for n in range(PAGES))


def use() -> None:
    from django.test import Client

    for visit in range(25):
        client = Client()
        user, group, page = rng.randrange(STAFF + 1, USERS), rng.randint(1, GROUPS), rng.randint(1, PAGES)

        def post(path: str, client: Client = client, **fields: object) -> str:
            response = client.post(f"/admin/{path}/", fields)
            assert response.status_code == 302, path
            return str(response.url)

        post("login", username=f"user{visit % STAFF}", password="open sesame")
        for path in [
            "",
            f"auth/user/?p={rng.randint(1, 20)}",
            f"auth/user/?q=user{user}",
            f"auth/user/?groups__id__exact={group}&o=2",
            f"auth/user/{user}/change/",
            f"auth/user/{user}/history/",
            "auth/group/",
            f"auth/group/{group}/change/",
            f"flatpages/flatpage/?q={page}",
            "redirects/redirect/",
        ]:
            assert client.get(f"/admin/{path}").status_code == 200, path
        client.get(f"/old/{page - 1}/")
        added = post("auth/user/add", username=f"new{visit}", password1="x", password2="x").split("/")[-3]
        joined = {"date_joined_0": "2024-01-01", "date_joined_1": "10:00"}
        post(f"auth/user/{added}/change", username=f"new{visit}", groups=[group], is_active="on", **joined)
        post(f"flatpages/flatpage/{page}/change", url=f"/page/{page - 1}/", title=f"Visit {visit}", sites=[1])
        post("redirects/redirect/add", site=1, old_path=f"/moved/{visit}/", new_path="/")
        if visit % 5 == 0:
            post(f"auth/user/{added}/delete", post="yes")
        client.post("/admin/logout/")


{"load": load, "use": use}[sys.argv[1]]()
