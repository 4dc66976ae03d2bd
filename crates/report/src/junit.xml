<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
<testsuite name="{{ name }}" package="benchprobe" id="0" hostname="localhost" timestamp="{{ started }}" time="0" tests="{{ checks | length }}" failures="{{ failures }}" errors="{{ errors }}" skipped="{{ skipped }}">
<properties><property name="experiment" value="{{ id }}"/></properties>
{% for check in checks %}<testcase classname="{{ name }}.{{ check.group }}" name="{{ check.name }}" time="0">
{%- if check.is_error %}<error type="unfinished" message="{{ check.message }}">{{ check.message }}</error>
{%- elif check.finding %}<failure type="{{ check.finding }}" message="{{ check.message }}">{{ check.message }}</failure>
{%- elif skipped %}<skipped message="{{ check.message }}"/>
{%- endif %}</testcase>
{% endfor %}<system-out>{{ report }}</system-out>
<system-err/>
</testsuite>
</testsuites>
